"""Encodes what callers are told of their submissions."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import compress, count, takewhile
from operator import add, ne

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.targets import Target, target_named
from rankband_core.errors import Reason
from rankband_core.model.boards import Board
from rankband_core.model.costs import STEP_COST, give_way
from rankband_core.model.keys import END, Layout
from rankband_core.model.names import board_of, is_ladder, ladder_parts, period_of
from rankband_core.model.writes import Action, Effect, Effects, WriteKind, picker
from rankband_core.peers.messages import NO_BOARD, Declined, Duplicate, Outcome, Outcomes, Ruling
from rankband_router.backends.rank_resolver import RankResolver
from rankband_router.codec.encoding import each_message, each_signed, signed_varints, tag
from rankband_router.codec.fields import error_message
from rankband_router.scheduler.retry import home_not_ready
from rankband_router.write.rank_changes import find_standings
from rankband_router.write.rulings import entrant_in, write_ruling
from rankband_router.write.validate import Packed

_NO_HOME = Declined(Reason.NOT_READY, str(home_not_ready()))
_RESULT = tag(api.SubmitScoresResponse, "results")
_SCORE, _SUBSCORE = tag(api.SubmitResult, "score"), tag(api.SubmitResult, "subscores")
_CHANGED_SCORE = api.SubmitResult(changed=True).SerializeToString() + _SCORE
_DUPLICATE = api.SubmitResult(duplicate=True).SerializeToString()
_ANY_LAYOUT = Layout([False])
# Given each write's player and their records before and after, it returns whom each player overtook in one ladder.
FindOvertaken = Callable[[Target, Sequence[tuple[bytes, bytes, bytes]]], Awaitable[dict[bytes, list[bytes]]]]


class Results:
    """Those of one batch. Boards are copied, since one may be deleted between two steps."""

    def __init__(self, packed: Packed, boards: Mapping[str, Board], with_rank: bool) -> None:
        self.failures: dict[int, Declined] = {}  # by index
        self._packed = packed
        self._boards = {name: boards[name] for name in {kind.board for kind in packed.writes.kinds} if name in boards}
        self._with_rank = with_rank
        self._notes: dict[int, bytes] = {}  # by index: the fields that a write's effects do not tell

    async def rows(self, outcomes: Outcomes, places: RankResolver, find: FindOvertaken | None = None) -> list[bytes]:
        """Each is a `SubmitScoreResponse`, and joined they are a `SubmitScoresResponse`."""
        effects, told = await self._ladder_effects(outcomes)
        owners, starts, large = effects.owners(), effects.starts(), len(told) > 10 * STEP_COST
        if large:
            await give_way()
        results = self._scores(effects, owners, starts, told)
        for n, note in self._notes.items():
            results[n] = results[n] + note if effects.counts[n] else note
        if large:
            await give_way()
        if self._with_rank:
            repeats = {n for n, outcome in outcomes.others.items() if isinstance(outcome, Duplicate)}
            standings = await self._standings(effects, owners, told, repeats, places)
            each = map(b"".join, map(standings.__getitem__, map(slice, starts, starts[1:])))
            results = list(map(add, results, each))
        if find:
            results = list(map(add, results, await self._overtaken(effects, outcomes, find)))
        return each_message(_RESULT, results)

    async def _overtaken(self, effects: Effects, outcomes: Outcomes, find: FindOvertaken) -> list[bytes]:
        """For each write, the field that names whom its player overtook in its first ladder."""
        players, starts = self._packed.writes.players, effects.starts()
        done = [size > 0 and not isinstance(outcomes.others.get(n), Duplicate) for n, size in enumerate(effects.counts)]
        firsts = {n: effects.tables[starts[n]] for n in compress(count(), done)}
        moves: dict[str, list[tuple[bytes, bytes, bytes]]] = {ladder: [] for ladder in firsts.values()}
        for n, ladder, before, after in zip(
            effects.owners(), effects.tables, effects.befores, effects.afters, strict=True
        ):
            if done[n] and ladder in moves:
                moves[ladder].append((players[n], before, after))
        found = {name: await find(target_named(self._boards[board_of(name)], name), own) for name, own in moves.items()}
        named = (found[firsts[n]][player] if done[n] else () for n, player in enumerate(players))
        return [api.SubmitResult(overtaken=map(bytes.decode, some)).SerializeToString() for some in named]

    async def _ladder_effects(self, outcomes: Outcomes) -> tuple[Effects, list[bool]]:
        """And whether each is told: one that only moved with its player is not, but it shifts others' ranks."""
        writes, missed, given = self._packed.writes, self._packed.missed, outcomes.effects
        # The effects of a write are all that there is to tell if it has one for each ladder that it names.
        sizes = [
            len(kind.ladders) if (board := self._boards.get(kind.board)) and not board.segments.exclusive else -1
            for kind in writes.kinds
        ]
        uneven = compress(count(), map(ne, given.counts, map(sizes.__getitem__, writes.which)))
        unusual = sorted({*outcomes.others, *uneven, *compress(count(), missed)})
        if not unusual:
            return given, [True] * len(given.tables)
        kept, untold, cost = {}, {}, 0
        for n, effects in zip(unusual, given.some(unusual), strict=True):
            outcome, kind = outcomes.others.get(n, effects), writes.kinds[writes.which[n]]
            fed, self._notes[n] = self._unwrap(n, kind, outcome, missed[n] if missed else ())
            if (board := self._boards.get(kind.board)) and board.entry and board.entry.max_attempts:
                self._notes[n] += _attempts_left(board, outcome)
            moved = [one for one in outcome[len(fed) :] if is_ladder(one[0])] if fed and type(outcome) is list else []
            kept[n], untold[n] = fed + moved, len(moved)
            if (cost := cost + 1 + len(kept[n])) > STEP_COST:
                cost = 0
                await give_way()
        starts = (given := given.replaced(kept)).starts()
        told = [True] * len(given.tables)
        for n, size in untold.items():
            told[starts[n + 1] - size : starts[n + 1]] = [False] * size
        return given, told

    def _scores(self, effects: Effects, owners: Sequence[int], starts: list[int], told: list[bool]) -> list[bytes]:
        """Each write's columns in its first ladder, and whether it changed a key in any. Anything, if it fed none."""
        writes = self._packed.writes
        by_kind = [board.columns if (board := self._boards.get(kind.board)) else _ANY_LAYOUT for kind in writes.kinds]
        layouts, records = list(map(by_kind.__getitem__, writes.which)), [*effects.afters, END]
        scores = signed_varints(Layout.firsts(layouts, firsts := list(map(records.__getitem__, starts[:-1]))))
        if any(layout.score_end > 8 for layout in by_kind):
            for n in compress(count(), effects.counts):
                scores[n] += each_signed(_SUBSCORE, layouts[n].subscores(firsts[n]))
        heads = [_SCORE] * len(scores)
        for n, before, after in compress(zip(owners, effects.befores, effects.afters, strict=True), told):
            if before[: (end := layouts[n].reached_end)] != after[:end]:
                heads[n] = _CHANGED_SCORE
        return list(map(add, heads, scores))

    async def _standings(
        self, effects: Effects, owners: Sequence[int], told: list[bool], repeats: set[int], places: RankResolver
    ) -> list[bytes]:
        """One for each effect."""
        by_ladder: defaultdict[str, list[int]] = defaultdict(list)
        for at, ladder in enumerate(effects.tables):
            by_ladder[ladder].append(at)
        players = picker(owners)(self._packed.writes.players)
        columns = players, effects.befores, effects.afters, list(map(repeats.__contains__, owners))
        moves = {
            ladder: list(map(picker(by_ladder[ladder]), columns))
            for ladder in dict.fromkeys(compress(effects.tables, told))
        }
        encoded = [b""] * len(told)
        async for standings in find_standings(moves, self._boards, places):
            for at, standing in zip(by_ladder[standings.target.name], standings.encoded(), strict=True):
                if told[at]:
                    encoded[at] = standing
        return encoded

    def _unwrap(self, n: int, kind: WriteKind, outcome: Outcome, missed: tuple[str, ...]) -> tuple[list[Effect], bytes]:
        """A write's effects on the ladders that it fed, and the fields that those do not tell."""
        if kind.action is Action.REFUSE and isinstance(outcome, Duplicate):  # It would be refused now, but has counted.
            return [], _DUPLICATE
        if outcome is None or isinstance(outcome, Declined):
            return [], self._failure(n, _explained(outcome or _NO_HOME, missed))
        if (board := self._boards.get(kind.board)) is None:
            return [], self._failure(n, NO_BOARD)
        if isinstance(outcome, list):
            # The ladders that were fed come first; then the memberships, and what moved with them.
            fed = list(takewhile(lambda effect: is_ladder(effect[0]), outcome))
            return fed, _missed_periods(kind, fed, missed) if missed or len(fed) < len(kind.ladders) else b""
        if ruling := outcome if isinstance(outcome, Ruling) else outcome.ruling:
            skipped = _skipped(kind, ruling.effects) if ruling.effects else []
            write_ruling(result := api.SubmitResult(), board, ruling, [*missed, *skipped])
            return [], result.SerializeToString()
        return outcome.effects, _DUPLICATE

    def _failure(self, n: int, declined: Declined) -> bytes:
        self.failures[n] = declined
        return api.SubmitResult(error=error_message(declined.reason, declined.message)).SerializeToString()


def _attempts_left(board: Board, outcome: Outcome) -> bytes:
    if not (entrant := entrant_in(outcome)):
        return b""
    return api.SubmitResult(attempts_left=entrant.attempts_left(board.entry)).SerializeToString()


def _missed_periods(kind: WriteKind, fed: list[Effect], missed: tuple[str, ...]) -> bytes:
    return api.SubmitResult(missed_periods=[*missed, *_skipped(kind, fed)]).SerializeToString()


def _skipped(kind: WriteKind, effects: list[Effect]) -> list[str]:
    """The periods that began to close while a write was on its way."""
    fed = {period_of(ladder) for ladder, _, _ in effects}
    return list(dict.fromkeys(ladder_parts(ladder)[1] for ladder in kind.ladders if period_of(ladder) not in fed))


def _explained(declined: Declined, missed: tuple[str, ...]) -> Declined:
    if declined.reason is Reason.PERIOD_CLOSED and missed:
        why = "the board's grace has passed, and a longer one opens only a period that never had a score"
        return Declined(declined.reason, f"time_us: is too late for {', '.join(missed)}; {why}")
    return declined
