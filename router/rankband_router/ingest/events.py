"""Turns a topic's records into writes. Every record gives one, so that its home settles its position."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from confluent_kafka import Message
from msgspec import Struct

from rankband.v1.leaderboard_pb2 import Submission, SubmitScoresRequest
from rankband_core.cluster.targets import Targets
from rankband_core.cluster.topics import position_of
from rankband_core.errors import Failure, Reason
from rankband_core.model.keys import SLOTS, slots_of
from rankband_core.model.names import partition_source
from rankband_core.model.writes import WriteBatch
from rankband_core.shardmap.view import ShardMap
from rankband_router.ingest.broker import Partition, Topic
from rankband_router.ingest.letters import headers_of, origin_of
from rankband_router.ingest.parsing import parse
from rankband_router.write.fan_out import LadderQuota
from rankband_router.write.validate import Backlog, Packed, Packer

_MOMENTS_MAX = 10_000
_MOMENTS_NOTED = 32
_MOMENT = re.compile(r"(\d+):(\d+)")


class Event(Struct, gc=False):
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
            events.append(Event(lane, submission, position_of(record.offset(), record.leader_epoch()), time_us, origin))
        return events


async def pack(events: Sequence[Event], view: ShardMap, targets: Targets, room: LadderQuota, now_us: int) -> Packed:
    """A write for each event. Those that failed are refusals, and are sent too."""
    unread = {n: event.submission for n, event in enumerate(events) if isinstance(event.submission, Failure)}
    submissions = [item if isinstance(item := event.submission, Submission) else Submission() for event in events]
    backlog = Backlog([event.time_us for event in events], [event.lane.source for event in events], unread)
    packer = Packer(view, targets, room, SubmitScoresRequest(submissions=submissions), now_us, backlog)
    packed = await packer.pack([event.lane.caller for event in events])
    for failure in packed.failures.values():
        if failure.reason is Reason.NOT_READY:
            room.release(packed.held)
            raise failure
    packed.writes.positions = [event.position for event in events]
    if any(origins := [event.origin for event in events]):
        packed.writes.origins = origins
    return packed


def chain(events: Sequence[Event], writes: WriteBatch) -> None:
    """Has each write name the one before it, so that many batches can be in flight and none overtakes."""
    for event, slot in zip(events, slots_of(writes.players), strict=True):
        last = event.lane.last
        writes.afters.append(last[slot])
        last[slot] = event.position
