"""What the calls that take many players share."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import filterfalse, starmap
from typing import Protocol, TypeVar

from rankband_core.cluster.context import Context
from rankband_core.errors import Refused
from rankband_core.model.keys import slot_of
from rankband_core.model.names import HEADS
from rankband_core.peers.band_queries import together
from rankband_core.peers.messages import Lookup
from rankband_router.codec.fields import at_most, player_id
from rankband_router.scheduler.retry import home_not_ready, retrying

R = TypeVar("R")


class _Request(Protocol):
    @property
    def player(self) -> str: ...
    @property
    def players(self) -> Sequence[str]: ...


def named_players(request: _Request, count_max: int) -> list[str]:
    """Each once. All are checked before any is changed."""
    named = [request.player, *request.players] if request.player or not request.players else request.players
    at_most(len(named), "players", count_max)
    for player in named:
        player_id(player)
    return list(dict.fromkeys(named))


async def ask_homes(
    context: Context, players: Sequence[str], ask: Callable[[str, list[str]], Awaitable[Sequence[R | None]]]
) -> list[R]:
    """`ask` is given each home with its players. Those for whom it has None, or is refused, are asked for again."""
    answers: dict[str, R] = {}

    async def ask_one(home: str, own: list[str]) -> None:
        with suppress(Refused):
            answers.update((one, it) for one, it in zip(own, await ask(home, own), strict=False) if it is not None)

    async def attempt(_: float) -> list[R]:
        context.view.require_founded()
        by_home = context.view.by_home(filterfalse(answers.__contains__, players), lambda one: slot_of(one.encode()))
        await together(starmap(ask_one, by_home.items()))
        if len(answers) < len(players):
            raise home_not_ready()
        return [answers[player] for player in players]

    return await retrying(context, attempt)


async def unknown_players(context: Context, players: Sequence[str]) -> list[str]:
    """Those of whom their homes hold nothing."""

    async def heads(home: str, own: list[str]) -> list[bytes | None]:
        found = await context.peers.attempt(home, Lookup([(HEADS, player.encode()) for player in own]))
        return found.values if found and not found.stale else []

    return [player for player, head in zip(players, await ask_homes(context, players, heads), strict=True) if not head]
