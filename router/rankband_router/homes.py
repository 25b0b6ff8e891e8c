"""The router's calls to players' homes."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import repeat, starmap
from operator import attrgetter, itemgetter
from typing import Any, TypeVar
from zlib import crc32

from rankband_core import limits
from rankband_core.calls import (
    Call,
    Declined,
    Duplicate,
    Lookup,
    LookupProfile,
    Outcome,
    Outcomes,
    Profile,
    Ruling,
    Submit,
)
from rankband_core.context import Context
from rankband_core.costs import costs_of, steps
from rankband_core.errors import Failure, Reason, Refused, Unreachable
from rankband_core.final_ladder import FinalLadder
from rankband_core.formats import Effect, Records, Run, Write
from rankband_core.keys import SLOTS, slot_of
from rankband_core.names import DISPLAY_NAMES
from rankband_core.shardmap.entries import Tenure
from rankband_core.shardmap.view import ShardMap
from rankband_core.soundings import together
from rankband_router.batcher import Answers, Asker, Batcher
from rankband_router.edits import accepted
from rankband_router.finals import Finals
from rankband_router.gatherer import too_many_waiting
from rankband_router.patience import WAIT_S, Patience, home_not_ready

T = TypeVar("T")
R = TypeVar("R")
_CALL_TIMEOUT_S = 30
_NO_TENURES = (Tenure(0),) * SLOTS


async def ask_home(context: Context, player: bytes, call: Call[R], timeout_s: float = _CALL_TIMEOUT_S) -> R:
    """Follows the player's slot if it moves."""
    view, patience = context.view, Patience(context)
    while True:
        view.require_founded()
        revision = view.revision
        try:
            return await context.peers.call(view.slots[slot_of(player)].life, call, timeout_s)
        except Refused:
            if not await patience.again(revision):
                raise home_not_ready() from None


def slots_by_home(view: ShardMap, slots: Sequence[int]) -> dict[str, list[int]]:
    tenures = view.slots or _NO_TENURES
    return _grouped([tenures[slot].life for slot in slots], slots)


class Homes:
    def __init__(self, context: Context, finals: Finals) -> None:
        self._context = context
        self._writes_in_flight = 0
        self._lookups: Batcher[tuple[str, bytes], bytes | None] = Batcher(self._lookup_batch)
        self._look_anywhere = finals.beside(self._lookups, FinalLadder.records, lambda _: None)

    def close(self) -> None:
        self._lookups.close()

    def require_room(self) -> None:
        """Ask before packing. A write whose caller gave up is still on its way, and no other limit counts it."""
        if self._writes_in_flight >= 2 * limits.ITEMS_IN_FLIGHT_MAX:
            raise too_many_waiting()

    async def write(self, writes: list[Write], wait_s: float = WAIT_S) -> list[Outcome]:
        """None where a write found no home in time, and nothing was done. Only such writes are ever sent again."""
        outcomes, _ = await self._until_answered(self._write_batch, writes, wait_s)
        return outcomes

    async def write_run(self, run: Run, wait_s: float = WAIT_S) -> Outcomes:
        """`write`, for what is a batch already."""
        homes = self._homes_of(run.players)
        groups = _grouped(homes, range(len(run)))
        replies = await together(self._submit(life, run.some(indexes)) for life, indexes in groups.items())
        whole = [reply for reply in replies if isinstance(reply, Records)]
        if len(whole) < len(replies):
            outcomes = _in_order(homes, groups, replies)
            return await self.write_rest(list(run), outcomes) if wait_s else outcomes
        befores = [_in_order(homes, groups, parts) for parts in zip(*(one.befores for one in whole), strict=True)]
        afters = [_in_order(homes, groups, parts) for parts in zip(*(one.afters for one in whole), strict=True)]
        return Records(run.like.ladders, befores, afters)

    async def write_rest(self, writes: list[Write], outcomes: list[Outcome]) -> list[Outcome]:
        """Goes on from a `write` that did not wait."""
        revision = self._context.view.revision
        return (await self._ask_again(self._write_batch, writes, (outcomes, False), revision, WAIT_S))[0]

    async def edit(self, write: Write) -> list[Effect] | Duplicate | Ruling:
        """One write, which raises unless it is accepted."""
        [outcome] = await self.write([write])
        return accepted(outcome)

    async def lookup(self, asks: list[tuple[str, bytes]], wait_s: float = WAIT_S) -> Answers[bytes | None]:
        """Each player's value in a table: b"" if there is none, and None if the home did not answer in time."""
        return await self._until_answered(self._look_anywhere, asks, wait_s)

    async def lookup_named(
        self, asks: list[tuple[str, bytes]], details: bool, wait_s: float = WAIT_S
    ) -> tuple[list[bytes | None], dict[bytes, bytes], bool]:
        """`lookup`, and with details the players' display names in the same round. Half an answer counts as stale."""
        if not details:
            values, stale = await self.lookup(asks, wait_s)
            return values, {}, stale
        players = [player for _, player in asks]
        values, stale = await self.lookup([*asks, *zip(repeat(DISPLAY_NAMES), players)], wait_s)
        values, found = values[: len(asks)], values[len(asks) :]
        names = {player: name for player, name in zip(players, found, strict=True) if name}
        if None in found:
            stale |= any(name is None and value is not None for value, name in zip(values, found, strict=True))
        return values, names, stale

    async def names(self, players: list[bytes]) -> list[str]:
        """Display names alone, with "" for none."""
        found, stale = await self.lookup([(DISPLAY_NAMES, player) for player in players]) if players else ([], False)
        if stale or None in found:
            raise home_not_ready()
        return [name.decode() if name else "" for name in found]

    async def profile(self, player: bytes) -> Profile:
        view, patience = self._context.view, Patience(self._context)
        while True:
            revision = view.revision
            [life] = self._homes_of([player])
            if profile := await self._context.peers.attempt(life, LookupProfile(player)):
                return profile
            if not await patience.again(revision):
                raise home_not_ready()

    async def _until_answered(self, batcher: Asker[T, R | None], items: list[T], wait_s: float) -> Answers[R | None]:
        revision = self._context.view.revision
        results, stale = await batcher(items)
        if not wait_s or None not in results:
            return results, stale
        return await self._ask_again(batcher, items, (results, stale), revision, wait_s)

    async def _ask_again(
        self, batcher: Asker[T, R | None], items: list[T], so_far: Answers[R | None], revision: int, wait_s: float
    ) -> Answers[R | None]:
        results, stale = so_far
        patience = Patience(self._context, wait_s)
        while (left := [n for n, result in enumerate(results) if result is None]) and await patience.again(revision):
            revision = self._context.view.revision
            more, more_stale = await batcher([items[n] for n in left])
            stale |= more_stale
            for n, result in zip(left, more, strict=True):
                results[n] = result
        return results, stale

    def _homes_of(self, players: Iterable[bytes]) -> list[str]:
        tenures = self._context.view.slots or _NO_TENURES
        return [tenures[checksum % SLOTS].life for checksum in map(crc32, players)]

    async def _scatter(
        self, items: list[T], players: Iterable[bytes], ask: Callable[[str, list[T]], Awaitable[Answers[R | None]]]
    ) -> Answers[R | None]:
        """Asks each home about its items. One that gives no answers leaves None for them all."""
        homes = self._homes_of(players)
        groups = _grouped(homes, items)
        replies = await together(starmap(ask, groups.items()))
        return _in_order(homes, groups, [given for given, _ in replies]), any(stale for _, stale in replies)

    async def _write_batch(self, writes: list[Write]) -> Answers[Outcome]:
        async def submit(life: str, own: list[Write]) -> Answers[Outcome]:
            return list(await self._submit(life, own)), False

        return await self._scatter(writes, map(attrgetter("player"), writes), submit)

    async def _lookup_batch(self, asks: list[tuple[str, bytes]]) -> Answers[bytes | None]:
        return await self._scatter(asks, map(itemgetter(1), asks), self._look_up)

    async def _submit(self, life: str, writes: list[Write] | Run) -> Outcomes:
        """A step at a time. No write passes one that may be sent again, which would put a source out of order."""
        # A home may have to wait for another node's lease to run out before its keys can be confirmed.
        timeout_s = 2 * self._context.settings.lease_s + WAIT_S
        outcomes: list[Outcome] = []
        rest = None
        self._writes_in_flight += len(writes)
        try:
            for step in steps(costs_of(writes)):
                while len(outcomes) < step.stop and None not in outcomes:
                    some = (
                        writes if step.stop - len(outcomes) == len(writes) else list(writes)[len(outcomes) : step.stop]
                    )
                    reply = await self._context.peers.call(life, Submit(some), timeout_s)
                    if isinstance(reply, Records):
                        return reply
                    outcomes += reply
        except Refused:
            pass
        except Failure as failure:
            rest = Declined(failure.reason, str(failure))
        except Unreachable as error:
            rest = Declined(Reason.OUTCOME_UNKNOWN, f"{error}; it may have counted, so retry with its event id")
        finally:
            self._writes_in_flight -= len(writes)
        return outcomes + [rest] * (len(writes) - len(outcomes))

    async def _look_up(self, life: str, asks: list[tuple[str, bytes]]) -> Answers[bytes | None]:
        found = await self._context.peers.attempt(life, Lookup(asks))
        return (found.values, found.stale) if found else ([], False)


def _grouped(homes: list[str], items: Iterable[T]) -> dict[str, list[T]]:
    groups: defaultdict[str, list[T]] = defaultdict(list)
    for life, item in zip(homes, items, strict=True):
        groups[life].append(item)
    return groups


def _in_order(homes: list[str], lives: Iterable[str], parts: Iterable[Iterable[Any]]) -> list[Any]:
    """Undoes `_grouped`. An empty part leaves None for each of its items."""
    answers = {life: iter(part or repeat(None)) for life, part in zip(lives, parts, strict=True)}
    return list(map(next, map(answers.__getitem__, homes)))
