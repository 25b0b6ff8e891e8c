"""Turns a topic's records into writes. Every record gives one, so that its home settles its position."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple
from zlib import crc32

from confluent_kafka import Message

from rankband.v1.leaderboard_pb2 import Submission
from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.formats import Action, Write, refusal
from rankband_core.keys import SLOTS
from rankband_core.names import partition_source
from rankband_router.ingest.broker import Partition, Topic
from rankband_router.ingest.letters import headers_of, origin_of
from rankband_router.ingest.parsing import parse
from rankband_router.submissions import Packer

_MOMENTS_MAX = 10_000
_MOMENTS_NOTED = 32
_MOMENT = re.compile(r"(\d+):(\d+)")


class Event(NamedTuple):
    lane: "Lane"
    submission: Submission | Failure
    position: int
    time_us: int  # for a submission that has none
    origin: tuple[str, int] | None


class Lane:
    """What one consumer has read of one partition."""

    def __init__(self, topic: str, source: str) -> None:
        self.topic = topic
        self.source = source
        self.caller = f"kafka:{topic}"
        self.last = [0] * SLOTS  # the position that was last sent for each slot
        self._moments: defaultdict[int, int] = defaultdict(int)

    def stamp_us(self, time_ms: int) -> int:
        """Kafka counts milliseconds. Spreading the records of one keeps their order, for ties and for `set`."""
        if len(self._moments) > _MOMENTS_MAX and time_ms not in self._moments:
            self._moments = defaultdict(int, self._latest())
        earlier = self._moments[time_ms]
        self._moments[time_ms] = earlier + 1
        return time_ms * 1000 + (earlier if earlier < 1000 else 999)

    def note(self) -> str:
        """Committed with an offset, which may fall within a millisecond, so that the next reader counts on."""
        return " ".join(f"{time_ms}:{count}" for time_ms, count in self._latest())

    def resume(self, note: str) -> None:
        for time_ms, count in (map(int, moment) for moment in _MOMENT.findall(note)):
            self._moments[time_ms] = max(count, self._moments[time_ms])

    def _latest(self) -> list[tuple[int, int]]:
        return list(islice(reversed(self._moments.items()), _MOMENTS_NOTED))[::-1]


class Events:
    def __init__(self, topics: Mapping[str, Topic]) -> None:
        self._topics = topics
        self._lanes: dict[Partition, Lane] = {}

    def lane(self, partition: Partition) -> Lane:
        if partition not in self._lanes:
            topic, number = partition
            self._lanes[partition] = Lane(topic, partition_source(self._topics[topic].id, number))
        return self._lanes[partition]

    def read(self, records: Sequence[Message], now_us: int) -> list[Event]:
        events, lanes = [], self._lanes
        record: Any
        for record in records:
            partition = record.topic(), record.partition()
            lane = lanes.get(partition) or self.lane(partition)
            time_ms, headers, origin = record.timestamp()[1], headers_of(record), None
            time_us = lane.stamp_us(time_ms) if time_ms > 0 else now_us
            submission: Submission | Failure
            try:
                if headers and (letter := origin_of(headers)):
                    origin, time_us = letter
                submission = parse(record.value())
            except Failure as failure:
                submission = failure.with_traceback(None)
            events.append(Event(lane, submission, record.offset() + 1, time_us, origin))
        return events


def pack(events: Sequence[Event], packer: Packer) -> tuple[list[Write], dict[int, Failure]]:
    """A write for each event, and by index why those that are refusals are."""
    writes: list[Write] = []
    failures = {}
    for lane, submission, position, time_us, origin in events:
        try:
            if isinstance(submission, Failure):
                raise submission
            write = packer.pack(submission, time_us)
        except Failure as failure:
            if failure.reason is Reason.NOT_READY:
                raise
            failures[len(writes)] = failure.with_traceback(None)
            player = b"" if isinstance(submission, Failure) else submission.player.encode()[: limits.PLAYER_BYTES_MAX]
            write = refusal(Write(Action.REFUSE, player, "", (), b"", b"", False), failure.reason)
        write.source, write.position, write.origin, write.caller = lane.source, position, origin, lane.caller
        writes.append(write)
    return writes, failures


def chain(events: Sequence[Event], writes: Sequence[Write]) -> None:
    """Has each write name the one before it, so that many batches can be in flight and none overtakes."""
    for event, write in zip(events, writes, strict=True):
        last, slot = event.lane.last, crc32(write.player) % SLOTS
        write.after, last[slot] = last[slot], write.position
