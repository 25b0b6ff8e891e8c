"""Writes `Entry` messages in the wire format. What these functions give for one entry may be joined."""

from collections.abc import Iterable, Sequence
from operator import add

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.model.keys import Layout
from rankband_router.codec.encoding import (
    each_message,
    each_signed,
    signed_varint,
    signed_varints,
    sized,
    tag,
    varint,
    varints,
)

_PLAYER, _SCORE, _SUBSCORE, _RANK, _TIME, _METADATA, _NAME, _FRIEND_RANK = (
    tag(pb.Entry, name)
    for name in ("player", "score", "subscores", "rank", "time_us", "metadata", "display_name", "friend_rank")
)
_ENTRIES = {kind: tag(kind, "entries") for kind in (api.Page, api.ScanEntriesResponse, api.StreamStandingsResponse)}
_PLAYERS = [_PLAYER + varint(size) for size in range(limits.PLAYER_BYTES_MAX + 1)]  # by the size of the id


def entries_of(layout: Layout, records: Sequence[bytes], players: Iterable[bytes], ranks: Iterable[int]) -> list[bytes]:
    """Takes records or keys. A rank of 0 is none."""
    rows = zip(players, signed_varints(layout.scores(records)), varints(ranks), strict=True)
    entries = [b"".join((_PLAYERS[len(player)], player, _SCORE, score, _RANK, rank)) for player, score, rank in rows]
    if layout.score_end > 8:
        return list(map(add, entries, [each_signed(_SUBSCORE, layout.subscores(record)) for record in records]))
    return entries


def details_of(layout: Layout, record: bytes, name: bytes | None = None) -> bytes:
    details = _TIME + signed_varint(layout.reached_us(record))
    if name:
        details += sized(_NAME, name)
    if len(record) > layout.latest_end:
        details += sized(_METADATA, layout.metadata(record))
    return details


def friend_ranks_of(ranks: Iterable[int]) -> list[bytes]:
    return [_FRIEND_RANK + rank for rank in varints(ranks)]


def add_entries(
    listing: api.Page | api.ScanEntriesResponse | api.StreamStandingsResponse, entries: list[bytes]
) -> None:
    listing.MergeFromString(b"".join(each_message(_ENTRIES[type(listing)], entries)))
