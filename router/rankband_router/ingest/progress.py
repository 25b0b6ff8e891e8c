"""Tells the shard map how far the group has read each topic, which is what lets periods close.

It goes by when offsets existed, not by the times in records, which producers choose and need not rise. So a partition
that is idle and read to its end holds nothing back. Every ingester reports for the whole group.
"""

import asyncio
import logging
from collections.abc import Mapping

from rankband_core.cluster import topics as ingests
from rankband_core.cluster.context import Context
from rankband_core.errors import Unreachable
from rankband_core.shardmap.entries import INGESTS, Ingest
from rankband_router.ingest.broker import Broker, Commits, Partition, Topic

log = logging.getLogger(__name__)
_LOOK_EVERY_S = 1.0
# Each report moves the map's revision, which wakes every process.
_REPORT_EVERY_US = 1_900_000
_SAMPLES_MAX = 512


class Watermark:
    """The latest time at which a topic held nothing that is still uncommitted."""

    def __init__(self) -> None:
        self.through_us = 0
        self._samples: list[tuple[int, Mapping[Partition, int]]] = []

    def sample(self, asked_us: int, ends: Mapping[Partition, int]) -> None:
        # A log that was truncated may never reach its old end again.
        if self._samples and any(ends.get(one, end) < end for one, end in self._samples[-1][1].items()):
            self._samples.clear()
        if len(self._samples) >= _SAMPLES_MAX:
            del self._samples[1::2]
        self._samples.append((asked_us, ends))

    def advance(self, committed: Mapping[Partition, int]) -> None:
        while self._samples and all(committed.get(one, 0) >= end for one, end in self._samples[0][1].items()):
            self.through_us = self._samples.pop(0)[0]


class Progress:
    def __init__(self, context: Context, broker: Broker, commits: Commits, kafka_id: str, topic: str) -> None:
        self.trouble = ""  # of the ingester that this belongs to
        self.lags: dict[Partition, int] = {}
        self._context = context
        self._broker = broker
        self._commits = commits
        self._group = commits.group
        self._topic = topic
        self._name = f"{topic}@{kafka_id}"
        self._watermarks: dict[str, Watermark] = {}  # of the topic's present id alone
        self._through_us = 0

    async def register(self) -> None:
        await ingests.register(self._context, self._name, Ingest(self._topic, self._group))

    async def run(self) -> None:
        reached = True
        while True:
            try:
                found, reached = await self._look(), True
                trouble = self.trouble if found else "the topic does not exist"
            except Unreachable as error:
                if reached:
                    log.warning("cannot see how far %s is read, and will keep trying: %s", self._topic, error)
                trouble, reached = str(error), False
            await self._report(trouble)
            await asyncio.sleep(_LOOK_EVERY_S)

    async def _look(self) -> Topic | None:
        asked_us = self._context.clock.now_us()
        topics = await self._broker.topics([self._topic])
        if topic := topics.get(self._topic):
            watermark = self._watermarks.get(topic.id) or Watermark()
            self._watermarks = {topic.id: watermark}
            ends = await self._broker.ends(topics)
            committed = await self._commits.offsets(topics)
            watermark.sample(asked_us, ends)
            watermark.advance(committed)
            self._through_us = watermark.through_us
            self.lags = {partition: max(end - committed[partition], 0) for partition, end in ends.items()}
        return topic

    async def _report(self, trouble: str) -> None:
        view, now_us = self._context.view, self._context.clock.now_us()
        await self.register()  # An operator may have had it forgotten.
        old = view.ingests.get(self._name)
        if old and abs(now_us - old.reported_us) >= _REPORT_EVERY_US:
            through_us = max(old.through_us, self._through_us)
            new = Ingest(self._topic, self._group, through_us, sum(self.lags.values()), now_us, trouble)
            await view.swap({INGESTS + self._name: new})
