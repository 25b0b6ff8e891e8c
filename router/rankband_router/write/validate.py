"""Checks submissions and packs them as a batch of writes. Each check reads a column; an item's first failure stands."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, repeat
from typing import Any, NamedTuple

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.clock import TOLERANCE_US
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.boards import Board
from rankband_core.model.costs import STEP_COST, costs_of, give_way
from rankband_core.model.keys import Layout, pack_times
from rankband_core.model.score_rules import NO_RULES
from rankband_core.model.writes import Evidence, Terms, WriteBatch, WriteKind
from rankband_core.shardmap.view import ShardMap
from rankband_router.codec.columns import Columns
from rankband_router.codec.fields import packed_score
from rankband_router.write.anti_cheat import IMPORTS, gather
from rankband_router.write.fan_out import ClusterFull, LadderQuota
from rankband_router.write.kinds import KindKey, Kinds

_COLUMNS = Columns(api.SubmitScoresRequest, "submissions")
# For items whose board is not known.
_ANY_LAYOUT = Layout([False])
# Finding room for a new ladder, or that there is none, can take as long as so many ladder entries.
_ROOM_COST = 32
_TOO_COSTLY = (
    f"submissions: a batch writes at most {limits.BATCH_ENTRIES_MAX:,} ladder entries, where each counts once more for "
    f"every {limits.METADATA_BYTES_AN_ENTRY} bytes of its metadata; nothing was done, so send it in parts"
)


class Packed(NamedTuple):
    """Give `held` back to the room once the writes have their outcomes."""

    writes: WriteBatch  # one for each submission; a refusal for one that failed
    missed: list[tuple[str, ...]]  # the shut periods of each, unless none has any
    failures: dict[int, Failure]
    unsent: set[int]  # the failures that no home need hear of
    held: dict[str, None]

    def some(self, indexes: Sequence[int]) -> "Packed":
        """It holds no room."""
        failures = {n: self.failures[index] for n, index in enumerate(indexes) if index in self.failures}
        unsent = {n for n in failures if indexes[n] in self.unsent}
        missed = self.missed and [self.missed[index] for index in indexes]
        return Packed(self.writes.some(indexes), missed, failures, unsent, {})


class Backlog(NamedTuple):
    """What a topic says of each submission."""

    published_us: Sequence[int]
    partitions: Sequence[str]
    failures: Mapping[int, Failure]  # of the records that hold no submission


class Stamps:
    """Times for writes that have none. They only rise, so ties fall in the order of arrival."""

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._last_us = 0

    def reserve(self, count: int) -> int:
        """The first of this many."""
        now_us = self._clock.now_us()
        # Unless the clock has been put right, when later stamps must not wait for it to catch up.
        first_us = max(now_us, self._last_us + 1) if self._last_us - now_us < TOLERANCE_US else now_us
        self._last_us = first_us + count - 1
        return first_us


class Packer:
    """Packs the submissions of one request."""

    def __init__(
        self,
        view: ShardMap,
        targets: Targets,
        room: LadderQuota,
        request: api.SubmitScoresRequest,
        now_us: int,
        backlog: Backlog | None = None,
    ) -> None:
        self._room = room
        self._request = request
        self._now_us = now_us
        self._backlog = backlog
        self._count = len(request.submissions)
        self._stamps = backlog.published_us if backlog else range(now_us, now_us + self._count)
        self._columns = _COLUMNS.every(request)
        self._kinds = Kinds(view, targets, room, request, now_us, backlog is not None)
        self._failures = dict(backlog.failures) if backlog else {}
        self._unordered: set[int] = set()  # those that have no place in the request's source

    async def pack(self, callers: Sequence[str], cost_max: float = math.inf, admins: Sequence[range] = ()) -> Packed:
        """Takes each submission's caller, and the indexes of those that admins sent.

        Raises, with no room held, if the writes would cost more than `cost_max`.
        """
        try:
            return await self._pack(callers, cost_max, admins)
        except BaseException:
            self._room.release(self._kinds.held)
            raise

    async def _pack(self, callers: Sequence[str], cost_max: float, admins: Sequence[range]) -> Packed:
        await self._pause_if_large()
        names = self._column("board", b"")
        boards = self._boards(names)
        times_us, stamped = self._times()
        positions = self._positions(names, boards)
        event_ids = self._texts("event_id", limits.EVENT_ID_BYTES_MAX)
        players = self._players()
        scores = self._scores(names, boards)
        metadata = self._texts("metadata", limits.METADATA_BYTES_MAX)
        terms = self._terms(admins)
        evidence = self._evidence(names, boards, terms)
        await self._pause_if_large()
        partitions = self._backlog.partitions if self._backlog else [""] * self._count
        keys = names, self._column("segments", ()), stamped, callers, partitions
        kinds, which, missed = await self._choose_kinds(zip(*keys, strict=True), times_us, cost_max)
        times = list(pack_times(times_us))
        writes = WriteBatch(
            kinds, which, players, scores, times, event_ids, metadata, positions, evidence=evidence, terms=terms
        )
        for n, failure in self._failures.items():
            kinds.append(self._kinds.refusal((names[n], (), stamped[n], callers[n], partitions[n])))
            which[n], event_ids[n], metadata[n] = len(kinds) - 1, b"", failure.reason.encode()
            players[n] = players[n][: limits.PLAYER_BYTES_MAX]
        if sum(costs_of(writes)) > cost_max:
            raise Failure(Reason.LIMIT_REACHED, _TOO_COSTLY)
        # A source's home is told of a refusal, so that the item can count when it is sent again after later ones.
        unsent = self._unordered if self._request.source else set(self._failures)
        return Packed(writes, missed, self._failures, unsent, self._kinds.held)

    async def _pause_if_large(self) -> None:
        if self._count > STEP_COST:
            await give_way()

    def _column(self, name: str, default: object) -> list[Any]:
        return self._columns.get(name) or [default] * self._count

    def _fail(self, indexes: Iterable[int], failure: Failure) -> None:
        for n in indexes:
            self._failures.setdefault(n, failure.with_traceback(None))

    def _fail_unordered(self, indexes: Sequence[int], failure: Failure) -> None:
        self._fail(indexes, failure)
        self._unordered.update(indexes)

    def _boards(self, names: list[bytes]) -> dict[bytes, Board]:
        boards, failures = {}, {}
        for name in dict.fromkeys(names):
            try:
                boards[name] = self._kinds.board(name)
            except Failure as failure:
                failures[name] = failure
        for n, name in enumerate(names) if failures else ():
            if name in failures:
                self._fail_unordered([n], failures[name])
        return boards

    def _times(self) -> tuple[Sequence[int], list[bool]]:
        """And whether each is the router's stamp. A backlog's is when the event was published, so it is not."""
        times_us, stamped = self._stamps, [not self._backlog] * self._count
        if given := self._columns.get("time_us"):
            times_us = [stamp if time is None else time for time, stamp in zip(given, times_us, strict=True)]
            stamped = [time is None and not self._backlog for time in given]
        if given or self._backlog:
            future_us, minutes = self._now_us + limits.FUTURE_MAX_US, limits.FUTURE_MAX_US // 60_000_000
            if early := [n for n, time_us in enumerate(times_us) if time_us > future_us]:
                self._fail(early, invalid("time_us", f"is more than {minutes} minutes in the future"))
            if ancient := [n for n, time_us in enumerate(times_us) if time_us < limits.TIME_MIN_US]:
                self._fail(ancient, invalid("time_us", "is before the year 1"))
        return times_us, stamped

    def _positions(self, names: list[bytes], boards: Mapping[bytes, Board]) -> list[int]:
        if not self._request.source:
            if given := self._columns.get("position"):
                self._fail([n for n, one in enumerate(given) if one], invalid("position", "needs the request's source"))
            return []
        positions, last, out_of_turn = self._column("position", 0), 0, []
        for n, position in enumerate(positions):
            if position <= last:
                out_of_turn.append(n)
            elif names[n] in boards:
                last = position
        self._fail_unordered(out_of_turn, invalid("position", "must start at 1 or more, and rise"))
        return positions

    def _texts(self, name: str, bytes_max: int) -> list[bytes]:
        if too_long := _longer(self._columns.get(name, []), bytes_max):
            self._fail(too_long, invalid(name, f"is longer than {bytes_max:,} bytes"))
        return self._column(name, b"")

    def _players(self) -> list[bytes]:
        players = self._column("player", b"")
        nameless = [] if all(players) else [n for n, player in enumerate(players) if not player]
        if wrong := nameless + _longer(players, limits.PLAYER_BYTES_MAX):
            self._fail_unordered(wrong, invalid("player", f"must be 1 to {limits.PLAYER_BYTES_MAX} bytes"))
        return players

    def _scores(self, names: list[bytes], boards: Mapping[bytes, Board]) -> list[bytes]:
        layouts = {name: board.columns for name, board in boards.items()}
        firsts = self._column("score", 0)
        scores = Layout.pack_firsts(map(layouts.get, names, repeat(_ANY_LAYOUT)), firsts)
        for n, subscores in enumerate(self._columns.get("subscores", ())):
            if subscores and n not in self._failures:
                try:
                    scores[n] = packed_score(boards[names[n]], firsts[n], subscores)
                except Failure as failure:
                    self._fail([n], failure)
        return scores

    def _terms(self, admins: Sequence[range]) -> list[Terms | None]:
        if "if_score" not in self._columns and "if_absent" not in self._columns:
            return []
        terms: list[Terms | None] = [None] * self._count
        jobs = set(chain.from_iterable(admins))
        for n, score, absent in zip(count(), self._column("if_score", None), self._column("if_absent", False)):
            if absent and score is not None:
                self._fail([n], invalid("if_absent", "cannot be given with if_score"))
            elif absent or score is not None:
                terms[n] = Terms(score, absent, free=n in jobs)
        return terms

    def _evidence(
        self, names: list[bytes], boards: Mapping[bytes, Board], terms: list[Terms | None]
    ) -> list[Evidence | None]:
        ruled = {name for name, board in boards.items() if board.rules is not NO_RULES}
        if not ruled and "suspect" not in self._columns:
            return []
        request, now_us = self._request, self._now_us
        bulk = request.replace or request.source.startswith(IMPORTS)
        redirected = request.replace or self._kinds.only is not None
        evidence: list[Evidence | None] = [None] * self._count
        exempt = {n for n, one in enumerate(terms) if one and one.free}
        for n, name, suspect, stamp_us in zip(count(), names, self._column("suspect", b""), self._stamps):
            if (suspect or (name in ruled and n not in exempt)) and n not in self._failures:
                sent_us = None if bulk else min(stamp_us, now_us)
                try:
                    evidence[n] = gather(boards[name], request.submissions[n], now_us, sent_us, redirected)
                except Failure as failure:
                    self._fail([n], failure)
        return evidence

    async def _choose_kinds(
        self, keys: Iterable[KindKey], times_us: Sequence[int], cost_max: float
    ) -> tuple[list[WriteKind], list[int], list[tuple[str, ...]]]:
        """The kinds, each item's index among them, and its shut periods. An item that has failed may get any index."""
        kinds: list[WriteKind] = []
        which, missed, held = [0] * self._count, list[tuple[str, ...]](), self._kinds.held
        latest: dict[KindKey, tuple[int, int, int]] = {}  # a span of time, and the index of its kind
        entries = cost = 0
        for n, key, time_us in zip(count(), keys, times_us):
            start_us, end_us, which[n] = latest.get(key, (0, 0, 0))
            if start_us <= time_us < end_us or n in self._failures:
                continue
            held_before = len(held)
            try:
                kind, span = self._kinds.choose(key, time_us)
            except Failure as failure:
                if self._request.source and isinstance(failure, ClusterFull):
                    # If a later position passed it, its retry would be taken for a duplicate.
                    self._failures |= dict.fromkeys(range(n, self._count), failure.with_traceback(None))
                    self._unordered.update(range(n, self._count))
                self._fail([n], failure)
                cost += _ROOM_COST
            else:
                which[n] = len(kinds)
                latest[key] = span.start_us, span.end_us, which[n]
                kinds.append(kind)
                missed.append(span.missed)
                cost += len(kind.ladders) + (_ROOM_COST if len(held) > held_before else 1)
                if (entries := entries + len(kind.ladders)) > cost_max:
                    raise Failure(Reason.LIMIT_REACHED, _TOO_COSTLY)
            if cost >= STEP_COST:
                cost = 0
                await give_way()
        if not any(missed):
            return kinds, which, []
        return kinds, which, [() if n in self._failures else missed[index] for n, index in enumerate(which)]


def _longer(texts: list[bytes], bytes_max: int) -> list[int]:
    if max(map(len, texts), default=0) <= bytes_max:
        return []
    return [n for n, text in enumerate(texts) if len(text) > bytes_max]
