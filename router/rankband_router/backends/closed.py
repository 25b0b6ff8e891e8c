"""Answers from the store, for closed ladders, what homes and bands answer for open ones."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from rankband_core.cluster.context import Context
from rankband_core.cluster.final_standings.cache import Cache, gone
from rankband_core.cluster.final_standings.ladder import FinalLadder
from rankband_core.cluster.final_standings.period import ClosedPeriod
from rankband_core.errors import Failure
from rankband_core.model.names import board_of, is_ladder, period_of

A = TypeVar("A", bound=tuple[Any, ...])
R = TypeVar("R")
# A result for each ask, and whether they may be stale.
Answers = tuple[list[R], bool]
Asker = Callable[[list[A]], Awaitable[Answers[R]]]


class Finals:
    def __init__(self, context: Context) -> None:
        self._view = context.view
        self._cache = Cache(context.store, context.view)
        self.forget = self._cache.clear

    def has(self, table: str) -> bool:
        """Whether a table is a ladder that has left its homes and bands."""
        return is_ladder(table) and period_of(table) in self._view.periods and self._view.dropped(table)

    async def period(self, name: str, revision: int = 0) -> ClosedPeriod:
        """Revision 0 is the latest."""
        if (board := self._view.boards_by_id.get(board_of(name))) is None:
            raise gone()
        return await ClosedPeriod.open(self._cache, board, name, self._view.periods.get(name), revision)

    async def open(self, name: str) -> FinalLadder:
        return await (await self.period(period_of(name))).ladder(name)

    def beside(
        self,
        final: Callable[[FinalLadder, list[A]], Awaitable[Sequence[R]]],
        failed: Callable[[A], R],
    ) -> Callable[[Asker[A, R], list[A]], Awaitable[Answers[R]]]:
        """Sends each ask, which starts with its table, to the store or to `live`, which does not wait for that."""

        async def split(live: Asker[A, R], asks: list[A], closed: list[str]) -> Answers[R]:
            groups: dict[str, list[A]] = {name: [] for name in closed}
            rest: list[A] = []
            for ask in asks:
                groups.get(ask[0], rest).append(ask)
            found, stale = await live(rest) if rest else ([], False)
            answers = {"": iter(found)}
            for name, group in groups.items():
                try:
                    answers[name] = iter(await final(await self.open(name), group))
                except Failure:
                    answers[name] = map(failed, group)
            return [next(answers[ask[0] if ask[0] in groups else ""]) for ask in asks], stale

        def route(live: Asker[A, R], asks: list[A]) -> Awaitable[Answers[R]]:
            closed = self._view.periods and sorted(filter(self.has, {ask[0] for ask in asks}))
            return split(live, asks, closed) if closed else live(asks)

        return route
