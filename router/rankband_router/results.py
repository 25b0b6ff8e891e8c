"""Writes what callers are told of their submissions, all but their standings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, takewhile
from typing import Any, cast

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.boards import Board
from rankband_core.calls import NO_BOARD, Declined, Duplicate, Outcome, Ruling
from rankband_core.costs import STEP_COST, give_way
from rankband_core.errors import Reason
from rankband_core.formats import Effect, Write
from rankband_core.names import is_ladder, ladder_parts, period_of
from rankband_router.fields import write_score
from rankband_router.patience import home_not_ready
from rankband_router.rulings import write_ruling
from rankband_router.submissions import Packed

_NO_HOME = Declined(Reason.NOT_READY, str(home_not_ready()))


async def write_results(
    results: Sequence[api.SubmitResult],
    packed: Packed,
    outcomes: Iterable[Outcome],
    missed: Mapping[int, tuple[str, ...]],
    boards: Mapping[str, Board],
    with_rank: bool,
) -> tuple[dict[int, Declined], dict[str, list[Sequence[Any]]]]:
    """Gives those that failed, by index; and by ladder the standings to fill in, or None, followed by `Moves`."""
    board_id, board, cost = "", None, 0
    moves: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
    failures: dict[int, Declined] = {}
    for n, write, effects, result in zip(count(), cast(Iterable[Write], packed), outcomes, results):
        if type(write) is not Write and type(effects) is Duplicate:  # It would be refused now, but has counted.
            result.duplicate = True
            continue
        if effects is None or type(effects) is Declined:
            failures[n] = _explained(effects or _NO_HOME, missed.get(id(write), ()))
            continue
        if write.board != board_id:
            board = boards.get(board_id := write.board)
        if board is None:
            failures[n] = NO_BOARD
            continue
        duplicate = False
        if not isinstance(effects, list):
            assert isinstance(effects, Duplicate | Ruling)
            if ruling := effects if isinstance(effects, Ruling) else effects.ruling:
                skipped = _skipped(write, ruling.effects) if ruling.effects else []
                write_ruling(result, board, ruling, [*missed.get(id(write), ()), *skipped])
                continue
            effects, duplicate = effects.effects, True
            result.duplicate = True
        moved: list[Effect] = []
        if board.segments.exclusive:
            # The ladders that were fed come first; then the memberships, and what moved with them.
            fed = list(takewhile(lambda effect: is_ladder(effect[0]), effects))
            effects, moved = fed, [effect for effect in effects[len(fed) :] if is_ladder(effect[0])]
        if (missed or len(effects) < len(write.ladders)) and not duplicate:
            result.missed_periods.extend([*missed.get(id(write), ()), *_skipped(write, effects)])
        if (cost := cost + len(effects)) > STEP_COST:
            cost = 0
            await give_way()
        if not effects:
            continue
        write_score(result, layout := board.columns, effects[0][2])
        for _, before, after in effects:
            if before[: layout.reached_end] != after[: layout.reached_end]:
                result.changed = True
                break
        for ladder, before, after in effects if with_rank else ():
            moves[ladder].append((result.standings.add(), write.player, before, after, duplicate))
        for ladder, before, after in moved if with_rank else ():
            moves[ladder].append((None, write.player, before, after, duplicate))
    wanted = {ladder: rows for ladder, rows in moves.items() if any(row[0] is not None for row in rows)}
    return failures, {ladder: list[Sequence[Any]](zip(*rows, strict=True)) for ladder, rows in wanted.items()}


def _skipped(write: Write, effects: list[Effect]) -> list[str]:
    """The periods that began to close while a write was on its way."""
    fed = {period_of(ladder) for ladder, _, _ in effects}
    return list(dict.fromkeys(ladder_parts(ladder)[1] for ladder in write.ladders if period_of(ladder) not in fed))


def _explained(declined: Declined, missed: tuple[str, ...]) -> Declined:
    if declined.reason is Reason.PERIOD_CLOSED and missed:
        why = "the board's grace has passed, and a longer one opens only a period that never had a score"
        return Declined(declined.reason, f"time_us: is too late for {', '.join(missed)}; {why}")
    return declined
