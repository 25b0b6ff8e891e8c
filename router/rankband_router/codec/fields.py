"""Checks of the fields that several requests share, and the parts that several replies share."""

from collections.abc import Sequence
from itertools import pairwise

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.targets import Target
from rankband_core.errors import STATUS, Failure, Reason, invalid
from rankband_core.model.boards import Board
from rankband_core.model.keys import Layout
from rankband_core.peers.positions import Estimate


def player_id(text: str, field: str = "player") -> bytes:
    return checked_player(text.encode(), field)


def checked_player(player: bytes, field: str = "player") -> bytes:
    if not 0 < len(player) <= limits.PLAYER_BYTES_MAX:
        raise invalid(field, f"must be 1 to {limits.PLAYER_BYTES_MAX} bytes")
    return player


def short_text(text: str, field: str, bytes_max: int) -> bytes:
    data = text.encode()
    if len(data) > bytes_max:
        raise invalid(field, f"is longer than {bytes_max:,} bytes")
    return data


def at_most(count: int, field: str, count_max: int) -> int:
    if count > count_max:
        raise invalid(field, f"{count:,} is over the limit of {count_max:,}")
    return count


def packed_score(board: Board, score: int, subscores: Sequence[int]) -> bytes:
    if subscores and len(subscores) != len(board.columns.descending) - 1:
        raise invalid("subscores", f"{board.name} has {len(board.columns.descending) - 1}, not {len(subscores)}")
    return board.columns.pack(score, subscores)


def known_precision(precision: api.Precision.ValueType) -> api.Precision.ValueType:
    if precision > api.PRECISION_APPROXIMATE or precision < 0:
        raise invalid("precision", "is not a known precision")
    return precision


def below_live_top() -> Failure:
    return Failure(Reason.NOT_POSSIBLE, "precision: no rank below the board's live top is exact; ask without it")


def error_message(reason: Reason, message: str) -> pb.Error:
    return pb.Error(code=STATUS[reason].value[0], reason=reason.value, message=message)


def write_estimate(message: api.Rank | api.Standing, estimate: Estimate, total: int) -> None:
    bounds = message.estimate
    bounds.rank_min, rank_max, bounds.age_s = estimate
    bounds.rank_max = rank_max if rank_max < total else total


def write_score(message: pb.Entry | api.Standing | api.SubmitResult, layout: Layout, data: bytes) -> None:
    """Sets a message's columns from a record or a key."""
    message.score = layout.score(data)
    if layout.score_end > 8:
        message.subscores.extend(layout.subscores(data))


def add_entries(
    page: api.Page, layout: Layout, keys: Sequence[bytes], ranks: Sequence[int], among_friends: bool = False
) -> None:
    add, player_start, has_subscores = page.entries.add, layout.reached_end, layout.score_end > 8
    for key, score, rank in zip(keys, layout.scores(keys), ranks, strict=True):
        entry = add()  # Setting fields is faster than passing them.
        entry.player = key[player_start:]  # type: ignore[assignment]  # It takes UTF-8 as it is.
        entry.score = score
        if among_friends:
            entry.friend_rank = rank
        else:
            entry.rank = rank
        if has_subscores:
            entry.subscores.extend(layout.subscores(key))


def ranks_of(target: Target, keys: Sequence[bytes], first_position: int, first_rank: int) -> Sequence[int]:
    """Of neighbouring keys. Where the board shares ties, each has the rank of the first with its score."""
    positions = range(first_position, first_position + len(keys))
    if not (keys and target.board.shared_ties):
        return positions
    ranks = [first_rank]
    for position, (earlier, place) in zip(positions[1:], pairwise(map(target.place, keys)), strict=True):
        ranks.append(ranks[-1] if place == earlier else position)
    return ranks


def write_details(entry: pb.Entry, layout: Layout, record: bytes, name: bytes | None = None) -> None:
    entry.time_us = layout.reached_us(record)
    if name:
        entry.display_name = name.decode()
    if metadata := layout.metadata(record):
        entry.metadata = metadata.decode()
