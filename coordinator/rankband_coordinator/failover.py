"""Gives every slot and band a living holder, and lets loading bands go live. `pause` never stops this."""

import logging

from rankband_coordinator import assignment
from rankband_core.cluster.context import Context
from rankband_core.cluster.reports import ask_all
from rankband_core.peers.supervision import AskReport, Report
from rankband_core.shardmap.entries import INCARNATIONS, LADDERS, NODES, SLOTS_KEY, Incarnation, NodeEntry

log = logging.getLogger(__name__)
_POLL_S = 0.05
_DAMAGE_POLL_S = 1.0
# When nothing has a holder, the first node to start must not be handed the whole cluster.
_GATHER_S = 3.0


class Failover:
    def __init__(self, context: Context, expected_nodes: int) -> None:
        self._context = context
        self._view = context.view
        self._expected_nodes = expected_nodes
        self._incarnations_changed_s = context.clock.elapsed_s()
        self._suspects: dict[str, None] = dict.fromkeys(
            context.view.ladders
        )  # ladders that may name an ended incarnation

    async def run(self) -> None:
        view = self._view
        with view.listening(self._notice):
            while True:
                revision = view.revision
                await self._turn()
                await view.changed(revision, _POLL_S if self._is_busy() else _DAMAGE_POLL_S if view.lacking else None)

    def _notice(self, keys: list[str]) -> None:
        if any(key.startswith(INCARNATIONS) for key in keys):
            self._incarnations_changed_s = self._context.clock.elapsed_s()
            self._suspects = dict.fromkeys(self._view.ladders)
        else:
            self._suspects |= {key.removeprefix(LADDERS): None for key in keys if key.startswith(LADDERS)}

    def _is_busy(self) -> bool:
        return bool(self._suspects or self._view.loading or self._orphans())

    def _orphans(self) -> int:
        return sum(slot.incarnation not in self._view.incarnations for slot in self._view.slots)

    async def _turn(self) -> None:
        view = self._view
        await view.swap_each({NODES + node: NodeEntry() for node in view.incarnation_of if node not in view.nodes})
        self._suspects = {
            name: None
            for name in self._suspects
            if name in view.ladders and view.ladders[name].outlives(view.incarnations)
        }
        if not (self._is_busy() or view.lacking):
            return
        reports = await ask_all(self._context, AskReport())
        if takers := self._takers(reports):
            await self._adopt(takers)
        await self._reload_mended(reports)
        damaged = assignment.damaged_slots(view.slots, reports)
        settled = assignment.settled_revision(view.slots, reports, but=damaged)
        full = {
            LADDERS + name: assignment.loaded(ladder, damaged)
            for name, ladder in view.loading.items()
            if assignment.filled(ladder, view.ladder_revision(name), settled, reports)
        }
        # A slot may have moved since. The keys that it sent stay sent, and its next home mends any that were
        # unconfirmed.
        if full and await view.swap_each(full):
            log.info("ladders that are loaded, as every slot has sent its keys: %d", len(full))

    async def _reload_mended(self, reports: dict[str, Report]) -> None:
        served = {slot for report in reports.values() for slot in report.serving}
        mended = {name: ladder for name, ladder in self._view.lacking.items() if not served.isdisjoint(ladder.lacking)}
        changes = {LADDERS + name: assignment.reloading(ladder) for name, ladder in mended.items()}
        if changes and await self._view.swap_each(changes):
            log.info("ladders that are loaded again, as a damaged slot is served: %d", len(changes))

    def _takers(self, reports: dict[str, Report]) -> list[Incarnation]:
        """Emptiest first. An incarnation that does not answer may be dead with some lease left."""
        view = self._view
        takers = [incarnation for incarnation in view.willing_incarnations() if incarnation.id in reports]
        if self._orphans() == len(view.slots):
            known = {slot.node for slot in view.slots}
            gathered = (
                len(reports) >= self._expected_nodes if self._expected_nodes else known <= view.incarnation_of.keys()
            )
            if not gathered and self._context.clock.elapsed_s() - self._incarnations_changed_s < _GATHER_S:
                return []
        return sorted(takers, key=lambda incarnation: reports[incarnation.id].keys)

    async def _adopt(self, takers: list[Incarnation]) -> None:
        view = self._view
        if (orphans := self._orphans()) and await view.swap(
            {SLOTS_KEY: assignment.adopt_slots(view.slots, view.incarnations, takers)}
        ):
            log.info("gave out %d slots, as they had no living home", orphans)
        suspects = {name: view.ladders[name] for name in self._suspects if name in view.ladders}
        ladders = assignment.adopt_bands(suspects, view.incarnations, takers)
        if ladders and await view.swap_each({LADDERS + name: ladder for name, ladder in ladders.items()}):
            log.info("ladders whose bands had no living node, and were given out: %d", len(ladders))
