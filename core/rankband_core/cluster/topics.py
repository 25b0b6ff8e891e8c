"""The topics that feed a cluster. A period stays open until each has been read past the end of its grace."""

from collections import Counter
from collections.abc import Iterator

from rankband.v1 import coordinator_pb2 as api
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.model import formats
from rankband_core.model.formats import INGESTS_SHELF
from rankband_core.model.names import period_parts
from rankband_core.shardmap.entries import INGESTS, Ingest
from rankband_core.shardmap.view import ShardMap
from rankband_core.store import Store

# Far more than a truncation can remove, and it leaves room for eight million epochs.
EPOCH_POSITIONS = 1 << 40
_SILENT_US = 30 * 10**6
# A healthy ingester takes a few seconds to say that it is past a moment.
_HELD_WARNING_US = 30 * 10**6
_HELD_LISTED_MAX = 20


def position_of(offset: int, leader_epoch: int | None) -> int:
    """A record's position in its source. Offsets are used again after a truncation, but only in a later epoch."""
    return offset + 1 if leader_epoch is None else offset + 1 + (leader_epoch + 1) * EPOCH_POSITIONS


async def register(context: Context, name: str, ingest: Ingest) -> None:
    """In the store first, so that a cluster which is rebuilt from it also waits."""
    view = context.view
    while name not in view.ingests:
        await context.store.shelve(INGESTS_SHELF, {name: formats.encode(ingest)})
        if name not in view.ingests:
            await view.swap({INGESTS + name: ingest})


async def forget(context: Context, topic: str) -> None:
    """`topic` may be followed by @ and the id of its Kafka cluster."""
    view = context.view
    await view.sync()
    names = [name for name, ingest in view.ingests.items() if topic in (name, ingest.topic)]
    if not names:
        raise Failure(Reason.NOT_POSSIBLE, "topic: none of that name is registered; see `rankband status`")
    if len(names) > 1:
        raise Failure(Reason.NOT_POSSIBLE, f"topic: several Kafka clusters have one; name {' or '.join(names)}")
    await context.store.shelve(INGESTS_SHELF, {names[0]: None})
    while names[0] in view.ingests and not await view.swap({INGESTS + names[0]: None}):
        pass


async def stored(store: Store) -> dict[str, Ingest]:
    return {name: formats.decode(data, Ingest) async for name, data in store.read_shelf(INGESTS_SHELF)}


def read_through_us(view: ShardMap, now_us: int) -> int:
    """The time by which periods close: now, or as far as the slowest topic has been read."""
    return min([now_us, *(ingest.through_us for ingest in view.ingests.values())])


def overdue_periods(view: ShardMap, now_us: int) -> Iterator[tuple[str, int]]:
    """The open ones with ladders whose grace has ended, and when it did."""
    for name in view.ladders_of:
        board_id, period_name = period_parts(name)
        if period_name and name not in view.periods and (board := view.boards_by_id.get(board_id)):
            period = board.calendar.named(period_name)
            if period and (closes_us := board.calendar.closes_us(period)) <= now_us:
                yield name, closes_us


def describe(status: api.GetStatusResponse, view: ShardMap, now_us: int) -> None:
    overdue = sorted(overdue_periods(view, now_us), key=lambda period: period[1]) if view.ingests else []
    topics = Counter(ingest.topic for ingest in view.ingests.values())
    for name, ingest in sorted(view.ingests.items()):
        held = [(period_parts(period), closes_us) for period, closes_us in overdue if closes_us > ingest.through_us]
        # As `forget` takes it. Regions may give their topics one name.
        label = name if topics[ingest.topic] > 1 else ingest.topic
        one = status.ingests.add(
            topic=ingest.topic,
            kafka_cluster_id=name.partition("@")[2],
            group=ingest.group,
            lag=ingest.lag,
            read_through_us=ingest.through_us or None,
            reported_us=ingest.reported_us or None,
            running=now_us - ingest.reported_us < _SILENT_US,
            trouble=ingest.trouble,
            periods_held=len(held),
            first_held=[f"{view.boards_by_id[board].name} {period}" for (board, period), _ in held[:_HELD_LISTED_MAX]],
        )
        if not one.running:
            status.warnings.append(
                f"no ingester reads {label}, and no period closes without one; start one, or if it is gone for "
                f"good, `rankband ingest forget {label}`"
            )
        elif ingest.trouble:
            status.warnings.append(f"events wait in {label}: {ingest.trouble}")
        elif held and now_us - held[0][1] > _HELD_WARNING_US:
            status.warnings.append(f"{one.first_held[0]} cannot close until the ingesters of {label} catch up")
