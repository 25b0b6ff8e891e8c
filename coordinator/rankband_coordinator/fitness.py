"""Fails over a node that keeps its lease, but cannot reach the store or exchange calls with other nodes or routers.

A node cannot tell its own fault from the store's or a peer's, so all are examined at once and compared. The one at
fault is only asked to end its incarnation: to take its lease away would not stop it from answering.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec.structs import replace

from rankband_core.clock import Clock
from rankband_core.cluster.context import Context
from rankband_core.cluster.reports import ask_all
from rankband_core.peers.messages import TellReach
from rankband_core.peers.supervision import AskReport, Checkup, Examine
from rankband_core.shardmap.entries import INCARNATIONS, NODES, Incarnation

log = logging.getLogger(__name__)
_TURN_S = 1.0
_SLOW_S = 1.0
# A finding must hold for this long and this often. By then a dead node has lost its lease, and after an outage of the
# store every node has connected again.
_STEADY_LEASES = 2
_STEADY_EXAMS = 3
# Long enough for two of a router's reports in a row to be lost.
_ROUTER_HEARD_FOR_S = 6.0


def beyond_routers(nodes: Iterable[str], reports: Iterable[Mapping[str, bool]], known: Container[str]) -> list[str]:
    """The incarnations that most routers cannot call, and at least two. One `known` to be unfit must have answered.

    A router that most nodes do not answer is itself at fault, and has no say.
    """
    sound = [report for report in reports if 2 * sum(report.values()) >= len(report)]
    misses = {node: sum(not report.get(node, node not in known) for report in sound) for node in nodes}
    return [node for node, count in misses.items() if count > max(1, len(sound) / 2)]


def at_fault(
    nodes: Sequence[str], checkups: Mapping[str, Checkup], known: Container[str], beyond: Iterable[str] = ()
) -> dict[str, str] | None:
    """The incarnations without which the others work, with reasons. Those `known` to be unfit are blamed first.

    None if less than half would be left, or one of those gave no answer: the fault is then likely to be elsewhere.
    """
    faulty = {node: "it cannot reach the store" for node, checkup in checkups.items() if not checkup.has_store}
    broken = [(node, other) for node, checkup in checkups.items() for other in checkup.unreached]
    while broken := [pair for pair in broken if faulty.keys().isdisjoint(pair)]:
        callers, called = Counter([one for one, _ in broken]), Counter([other for _, other in broken])
        links = callers + called
        worst = max(links, key=lambda node: (node in known, node not in checkups, links[node], called[node]))
        faulty[worst] = "other nodes cannot reach it" if called[worst] else "it cannot reach other nodes"
    faulty = dict.fromkeys(beyond, "the routers cannot reach it") | faulty
    if 2 * len(faulty) > len(nodes) or not all(node in checkups or node in faulty for node in nodes):
        return None
    return faulty


class Routers:
    """What each router last said of the nodes."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._heard: dict[str, tuple[float, float, dict[str, bool]]] = {}  # first, last, and what

    def hear(self, call: TellReach) -> None:
        now_s = self._clock.elapsed_s()
        first_s = self._heard[call.router][0] if call.router in self._heard else now_s
        self._heard[call.router] = first_s, now_s, call.answered

    def reports(self) -> list[dict[str, bool]]:
        """A new process counts only once the one before it no longer does, so a router that restarts is not two."""
        since_s = self._clock.elapsed_s() - _ROUTER_HEARD_FOR_S
        self._heard = {router: heard for router, heard in self._heard.items() if heard[1] > since_s}
        return [answered for first_s, _, answered in self._heard.values() if first_s <= since_s]


class Fitness:
    def __init__(self, context: Context, routers: Routers) -> None:
        self._routers = routers
        self._context = context
        self._view = context.view
        # By incarnation and whether it is at fault: when each exam in a row began that found so.
        self._findings: dict[tuple[str, bool], list[float]] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TURN_S)
            if len(self._view.incarnations) > 1 and await self._is_in_doubt():
                await self._examine()
            else:
                self._findings = {}

    async def _is_in_doubt(self) -> bool:
        """An exam writes to the store and has each node call every other, so a healthy cluster is spared it."""
        view = self._view
        beyond = beyond_routers(view.incarnations, self._routers.reports(), ())
        if beyond or self._findings or any(map(view.unfit, view.incarnation_of)):
            return True
        reports = await ask_all(self._context, AskReport())
        taken = sum(len(report.serving) + len(report.damaged) for report in reports.values())
        return (
            len(reports) < len(view.incarnations)
            or taken < len(view.slots)
            or any(
                report.trouble or max(report.delivery_lag_s, report.append_lag_s) > _SLOW_S
                for report in reports.values()
            )
        )

    async def _examine(self) -> None:
        context, incarnations = self._context, self._view.incarnations
        began_s, lease_s = context.clock.elapsed_s(), context.settings.lease_s
        calls = {one: Examine([other for other in incarnations if other != one], lease_s / 2) for one in incarnations}
        replies = await asyncio.gather(
            *(context.peers.attempt(one, call, call.timeout_s + _TURN_S) for one, call in calls.items())
        )
        checkups = {one: reply for one, reply in zip(calls, replies, strict=True) if reply}
        known = [one.id for one in incarnations.values() if self._view.unfit(one.node)]
        beyond = beyond_routers(incarnations, self._routers.reports(), known)
        faulty = at_fault(list(incarnations), checkups, known, beyond)
        subjects = [] if faulty is None else [(one, one in faulty) for one in dict.fromkeys([*faulty, *known])]
        self._findings = {subject: [*self._findings.get(subject, ()), began_s] for subject in subjects}
        for (one, is_faulty), times_s in list(self._findings.items()):
            if len(times_s) >= _STEADY_EXAMS and context.clock.elapsed_s() - times_s[0] >= _STEADY_LEASES * lease_s:
                del self._findings[one, is_faulty]
                await self._record(incarnations[one], faulty.get(one, "") if faulty else "")

    async def _record(self, incarnation: Incarnation, unfit: str) -> None:
        view, node = self._view, incarnation.node
        entry = view.nodes.get(node)
        if entry is None or incarnation.id not in view.incarnations:
            return
        if unfit and entry.unfit and not view.has_work(incarnation.id):
            return
        entry = replace(entry, unfit=unfit, dismissed=incarnation.id if unfit else "")
        if await view.swap({NODES + node: entry}, also=[INCARNATIONS + node]):
            if unfit:
                log.warning("%s is failed over, because %s", node, unfit)
            else:
                log.info("%s is well again, and may be given work", node)
