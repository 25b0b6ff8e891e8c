"""The router's calls to players' homes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, repeat, starmap
from operator import itemgetter
from typing import Any, TypeVar

from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.ladder import FinalLadder
from rankband_core.errors import Failure, Reason, Refused, Unreachable
from rankband_core.model.costs import costs_of, steps
from rankband_core.model.keys import SLOTS, slot_of, slots_of
from rankband_core.model.names import DISPLAY_NAMES
from rankband_core.model.writes import Effect, Write, WriteBatch
from rankband_core.peers.band_queries import in_turn, together
from rankband_core.peers.messages import (
    Call,
    Declined,
    Duplicate,
    Lookup,
    LookupProfile,
    Outcomes,
    Profile,
    Ruling,
    Submit,
)
from rankband_core.shardmap.entries import Assignment
from rankband_router.backends.closed import Answers, Finals
from rankband_router.backends.edits import accepted
from rankband_router.scheduler.retry import WAIT_S, home_not_ready, retrying
from rankband_router.scheduler.scheduler import too_many_waiting

T = TypeVar("T")
R = TypeVar("R")
_CALL_TIMEOUT_S = 30
_NO_ASSIGNMENTS = (Assignment(0),) * SLOTS


async def ask_home(context: Context, player: bytes | int, call: Call[R], timeout_s: float = _CALL_TIMEOUT_S) -> R:
    """Takes a player or a slot, and follows the slot if it moves."""
    slot = player if isinstance(player, int) else slot_of(player)

    async def attempt(_: float) -> R:
        context.view.require_founded()
        try:
            return await context.peers.call(context.view.slots[slot].incarnation, call, timeout_s)
        except Refused:
            raise home_not_ready() from None

    return await retrying(context, attempt)


class Homes:
    def __init__(self, context: Context, finals: Finals) -> None:
        self._context = context
        self._writes_in_flight = 0
        # Each player's value in a table: b"" if there is none, and None if the home gave no answer.
        self.lookup = partial(finals.beside(FinalLadder.records, lambda _: None), self._lookup_open)

    def require_room(self) -> None:
        """Ask before packing. A write whose caller gave up is still on its way, and no other limit counts it."""
        if self._writes_in_flight >= 2 * limits.ITEMS_IN_FLIGHT_MAX:
            raise too_many_waiting()

    async def send(self, writes: WriteBatch, earlier: Outcomes | None = None) -> Outcomes:
        """One attempt. None where a write found no home, and nothing was done. Only such writes are ever sent again."""
        if earlier is not None:
            left = earlier.undone()
            earlier.others.update(zip(left, await self.send(writes.some(left)), strict=True))
            return earlier
        groups = _grouped(self._homes_of(writes.players), range(len(writes)))
        parts = await together(self._submit(incarnation, writes.some(own), own) for incarnation, own in groups.items())
        return Outcomes.merged(list(chain.from_iterable(parts)))

    async def write(self, writes: WriteBatch) -> Outcomes:
        """`send`, until every write has found its home or time is up."""
        outcomes = None

        async def attempt(left_s: float) -> Outcomes:
            nonlocal outcomes
            outcomes = await self.send(writes, outcomes)
            if left_s and outcomes.undone():
                raise home_not_ready()
            return outcomes

        return await retrying(self._context, attempt)

    async def edit(self, write: Write) -> list[Effect] | Duplicate | Ruling:
        """One write, which raises unless it is accepted."""
        [outcome] = await self.write(WriteBatch.of([write]))
        return accepted(outcome)

    async def lookup_named(
        self, asks: list[tuple[str, bytes]], details: bool
    ) -> tuple[list[bytes | None], dict[bytes, bytes], bool]:
        """`lookup`, and with details the players' display names in the same round. Half an answer counts as stale."""
        if not details:
            values, stale = await self.lookup(asks)
            return values, {}, stale
        players = [player for _, player in asks]
        values, stale = await self.lookup([*asks, *zip(repeat(DISPLAY_NAMES), players)])
        values, found = values[: len(asks)], values[len(asks) :]
        names = {player: name for player, name in zip(players, found, strict=True) if name}
        if None in found:
            stale |= any(name is None and value is not None for value, name in zip(values, found, strict=True))
        return values, names, stale

    async def names(self, players: list[bytes]) -> list[str]:
        """Display names alone, with "" for none."""

        async def attempt(_: float) -> list[str]:
            found, stale = await self.lookup([(DISPLAY_NAMES, player) for player in players])
            if stale or None in found:
                raise home_not_ready()
            return [name.decode() if name else "" for name in found]

        return await retrying(self._context, attempt)

    async def profile(self, player: bytes) -> Profile:
        [incarnation] = self._homes_of([player])
        profile = await self._context.peers.attempt(incarnation, LookupProfile(player))
        if profile is None or (profile.stale and not profile.records):
            raise home_not_ready()
        return profile

    def _homes_of(self, players: Iterable[bytes]) -> list[str]:
        assignments = self._context.view.slots or _NO_ASSIGNMENTS
        return [assignments[slot].incarnation for slot in slots_of(players)]

    async def _lookup_open(self, asks: list[tuple[str, bytes]]) -> Answers[bytes | None]:
        """A home that gives no answers leaves None for all of its own."""
        homes = self._homes_of(map(itemgetter(1), asks))
        groups = _grouped(homes, asks)
        lookups = starmap(self._look_up, groups.items())
        replies = await (in_turn(lookups) if self._context.peers.transport.is_direct else together(lookups))
        return _in_order(homes, groups, [given for given, _ in replies]), any(stale for _, stale in replies)

    async def _submit(
        self, incarnation: str, writes: WriteBatch, indexes: list[int]
    ) -> list[tuple[list[int], Outcomes]]:
        """A step at a time. No write passes one that may be sent again, which would put a source out of order."""
        # A home may have to wait for another node's lease to run out before its keys can be confirmed.
        timeout_s = 2 * self._context.settings.lease_s + WAIT_S
        parts: list[tuple[list[int], Outcomes]] = []
        done, rest = 0, None
        self._writes_in_flight += len(writes)
        try:
            for step in steps(costs_of(writes)):
                while done < step.stop and not (parts and parts[-1][1].undone()):
                    reply = await self._context.peers.call(
                        incarnation, Submit(writes.some(range(done, step.stop))), timeout_s
                    )
                    parts.append((indexes[done : (done := done + len(reply))], reply))
        except Refused:
            pass
        except Failure as failure:
            rest = Declined(failure.reason, str(failure))
        except Unreachable as error:
            rest = Declined(Reason.OUTCOME_UNKNOWN, f"{error}; it may have counted, so retry with its event id")
        finally:
            self._writes_in_flight -= len(writes)
        if left := indexes[done:]:
            parts.append((left, Outcomes.of([rest] * len(left))))
        return parts

    async def _look_up(self, incarnation: str, asks: list[tuple[str, bytes]]) -> Answers[bytes | None]:
        found = await self._context.peers.attempt(incarnation, Lookup(asks))
        return (found.values, found.stale) if found else ([], False)


def _grouped(homes: list[str], items: Iterable[T]) -> dict[str, list[T]]:
    groups: defaultdict[str, list[T]] = defaultdict(list)
    for incarnation, item in zip(homes, items, strict=True):
        groups[incarnation].append(item)
    return groups


def _in_order(homes: list[str], incarnations: Iterable[str], parts: Iterable[Iterable[Any]]) -> list[Any]:
    """Undoes `_grouped`. An empty part leaves None for each of its items."""
    answers = {incarnation: iter(part or repeat(None)) for incarnation, part in zip(incarnations, parts, strict=True)}
    return list(map(next, map(answers.__getitem__, homes)))
