"""Verify: has each home check its slots, then walks every band and has the homes check its keys.

The homes do the judging, as only they know which differences are writes on their way.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice

from msgspec.structs import replace

from rankband.v1 import coordinator_pb2 as api
from rankband_coordinator.service.node_calls import follow
from rankband_core.cluster.context import Context
from rankband_core.cluster.reports import ask_all
from rankband_core.cluster.targets import target_named
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.model.keys import END, SLOTS, slot_of
from rankband_core.model.names import board_of, is_ladder
from rankband_core.peers.band_queries import query_bands
from rankband_core.peers.messages import BandQuery, BandResult
from rankband_core.peers.supervision import AskReport, Audit, AuditKeys, AuditSlots, Fault
from rankband_core.shardmap.entries import LADDERS

log = logging.getLogger(__name__)
_FINDINGS_MAX = 1_000
_CHECKS_MAX = 16
_REQUEST_ID_BYTES_MAX = 64
_SLOTS_AT_ONCE = 16
_KEYS_AT_ONCE = 1_000
_LADDERS_AT_ONCE = 50
_AUDIT_TIMEOUT_S = 600
_PATIENCE_S = 60
_RETRY_S = 0.05


class _OutOfReach(Exception):
    pass


class Verifier:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._checks: dict[str, _Check] = {}
        self._waiting: asyncio.Queue[_Check] = asyncio.Queue()

    async def run(self) -> None:
        while True:
            await (await self._waiting.get()).run()

    async def verify(self, request: api.VerifyRequest) -> api.VerifyResponse:
        if not 0 < len(request.request_id.encode()) <= _REQUEST_ID_BYTES_MAX:
            raise invalid("request_id", f"must be 1 to {_REQUEST_ID_BYTES_MAX} bytes")
        check = self._checks.get(request.request_id)
        if check is None:
            if len(self._checks) >= _CHECKS_MAX:
                oldest = next(iter(self._checks))
                if not self._checks[oldest].ended.is_set():
                    raise Failure(Reason.LIMIT_REACHED, f"{_CHECKS_MAX} checks are waiting; try again later")
                del self._checks[oldest]
            check = self._checks[request.request_id] = _Check(self._context, request.repair)
            self._waiting.put_nowait(check)
        await follow(check.ended.wait())
        if check.ended.is_set() and not check.reply.done:
            self._checks.pop(request.request_id, None)
            raise Failure(
                Reason.NOT_READY, "the coordinator lost its lead or the shard map during the check; try again"
            )
        return check.reply


class _Check:
    def __init__(self, context: Context, repair: bool) -> None:
        self.reply = api.VerifyResponse()
        self.ended = asyncio.Event()
        self._context = context
        self._view = context.view
        self._repair = repair
        self._faults: defaultdict[tuple[str, bytes, bool], dict[Fault, str]] = defaultdict(dict)  # with their nodes
        self._damaged: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)  # by ladder: ranges
        self._damaged_slots: dict[int, tuple[str, str]] = {}  # each with its node, and what is damaged

    async def run(self) -> None:
        try:
            await self._run()
        finally:
            self.ended.set()

    async def _run(self) -> None:
        view, reply = self._view, self.reply
        incarnations = view.incarnations
        reply.keys_total = sum(report.keys for report in (await ask_all(self._context, AskReport())).values())
        unchecked = ""
        try:
            await self._check_slots()
            await self._check_bands()
        except _OutOfReach as error:
            unchecked = str(error)
        for incarnation in incarnations.values():
            if incarnation.id not in view.incarnations and not incarnation.leaving:
                message = (
                    "it ended its incarnation during the check, as a node does when its Redis has lost or gained keys; "
                    "its log has the cause, and its bands are filled again from the records"
                )
                reply.findings.add(
                    kind=api.FINDING_KIND_LIFE_ENDED, node=incarnation.node, message=message, repaired=True
                )
        repaired = self._repair and await self._refill()
        if unchecked:
            reply.findings.add(kind=api.FINDING_KIND_UNCHECKED, message=f"{unchecked}, so the check stopped there")
        await self._list_damaged_slots()
        for (table, player, _), faults in self._faults.items():
            self._list(table, player, faults, repaired)
        reply.done = True
        log.info("verified %d keys; findings: %d", reply.keys_checked, len(reply.findings))

    async def _check_slots(self) -> None:
        view, left = self._view, list(range(SLOTS))

        async def check_some() -> bool:
            nonlocal left
            incarnation = view.slots[left[0]].incarnation
            slots = [slot for slot in left if view.slots[slot].incarnation == incarnation][:_SLOTS_AT_ONCE]
            checked = await self._audit(incarnation, AuditSlots(slots, self._repair))
            left = [slot for slot in left if slot not in checked]
            self.reply.slots_checked = SLOTS - len(left)
            return bool(checked)

        while left:
            await self._patiently(check_some, "some slots could not be checked")

    async def _check_bands(self) -> None:
        """Walks several ladders side by side, or each of many small ones would cost a round trip."""
        names = iter(list(self._view.ladders))
        starts: dict[str, bytes] = {}  # by ladder: where to go on from
        keys: list[tuple[str, bytes]] = []
        while True:
            starts |= dict.fromkeys(islice(names, _LADDERS_AT_ONCE - len(starts)), b"")
            if not starts:
                return await self._check_keys(keys)
            await self._patiently(partial(self._read, starts, keys), "a band stayed out of reach")
            if len(keys) >= _KEYS_AT_ONCE:
                await self._check_keys(keys)
                keys = []

    async def _read(self, starts: dict[str, bytes], keys: list[tuple[str, bytes]]) -> bool:
        """Adds to `keys`, and moves each ladder's start on or drops it at its end. False if none got further."""
        view, before, asks = self._view, dict(starts), []
        limit = _KEYS_AT_ONCE // len(starts)
        for name, start in before.items():
            ladder = view.ladders.get(name)
            if ladder is None or view.dropped(name) or start >= ladder.end:
                del starts[name]
                continue
            index = ladder.index(start)
            # From `start`, not from the band's own, so that a move of the part that was read does not matter.
            asks.append((ladder.bands[index], BandQuery(name, start, ladder.ends[index], scans=[(start, limit)])))
        for (_, band_query), answer in zip(asks, (await query_bands(self._context.peers, asks))[0], strict=True):
            if isinstance(answer, BandResult):
                name, [found] = band_query.ladder, answer.scans
                keys += [(name, key) for key in found]
                starts[name] = max(band_query.start, *found) + b"\0" if len(found) == limit else band_query.end
                if starts[name] >= END:
                    del starts[name]
        return starts != before

    async def _check_keys(self, keys: list[tuple[str, bytes]]) -> None:
        view = self._view
        by_slot: defaultdict[int, list[tuple[str, bytes]]] = defaultdict(list)
        layouts = {name: view.layout(name) for name in dict(keys)}
        for name, key in keys:
            if layout := layouts[name]:
                by_slot[slot_of(layout.player(key))].append((name, key))

        async def check() -> bool:
            by_incarnation: defaultdict[str, dict[int, list[tuple[str, bytes]]]] = defaultdict(dict)
            for slot, own in by_slot.items():
                by_incarnation[view.slots[slot].incarnation][slot] = own
            for incarnation, own_keys in by_incarnation.items():
                for slot in await self._audit(incarnation, AuditKeys(own_keys)):
                    del by_slot[slot]
            return not by_slot

        await self._patiently(check, "some players' homes stayed out of reach")
        self.reply.keys_checked += len(keys)

    async def _audit(self, incarnation: str, call: AuditSlots | AuditKeys) -> list[int]:
        """Notes what a home finds. Returns the slots that it has checked."""
        home = self._view.incarnations.get(incarnation)
        audit: Audit | None = await self._context.peers.attempt(incarnation, call, _AUDIT_TIMEOUT_S)
        if home is None or audit is None:
            return []
        self.reply.truncated |= audit.truncated
        self._damaged_slots |= {slot: (home.node, what) for slot, what in audit.damage.items()}
        for fault in audit.faults:
            node, ladder = home.node, self._view.ladders.get(fault.table)
            if fault.kind != "store" and ladder:
                index = ladder.index(fault.key)
                ranges, band = self._damaged[fault.table], ladder.bands[index]
                node, ranges[band.start] = band.node, max(ladder.ends[index], ranges.get(band.start, b""))
            subject = fault.table, fault.player, fault.kind == "store"
            if len(self._faults) < _FINDINGS_MAX or subject in self._faults:
                self._faults[subject][fault] = node
            else:
                self.reply.truncated = True
        return audit.slots

    async def _patiently(self, attempt: Callable[[], Awaitable[bool]], otherwise: str) -> None:
        clock = self._context.clock
        deadline_s = clock.elapsed_s() + _PATIENCE_S
        while not await attempt():
            if clock.elapsed_s() > deadline_s:
                raise _OutOfReach(otherwise)
            await asyncio.sleep(_RETRY_S)

    async def _refill(self) -> bool:
        """Marks the damaged bands as loading, which clears and fills them. True once they are live again."""
        view = self._view
        for name, ranges in self._damaged.items():
            while ladder := view.ladders.get(name):
                hit = [any(a < end and band.start < b for a, b in ranges.items()) for band, end in ladder.spans()]
                bands = [
                    replace(band, loading=True) if bad else band for band, bad in zip(ladder.bands, hit, strict=True)
                ]
                if await view.swap({LADDERS + name: replace(ladder.rebanded(bands), move=None)}):
                    self.reply.bands_repaired += sum(hit)
                    break
        try:
            async with asyncio.timeout(_AUDIT_TIMEOUT_S):
                await view.until(lambda: self._damaged.keys().isdisjoint(view.loading))
        except TimeoutError:
            return False
        return True

    async def _list_damaged_slots(self) -> None:
        reports = await ask_all(self._context, AskReport()) if self._damaged_slots else {}
        unserved = {slot for report in reports.values() for slot in report.damaged}
        for (node, what, lost), count in Counter(
            [(*it, slot in unserved) for slot, it in self._damaged_slots.items()]
        ).items():
            repaired = self._repair and not lost
            # The advice after the full stop is for a slot that no node has in memory.
            message = what if lost else what.partition(". ")[0]
            message += f" (slots that {'are not served' if lost else 'need it'}: {count})"
            self.reply.findings.add(kind=api.FINDING_KIND_STORE_DIFFERS, node=node, message=message, repaired=repaired)

    def _list(self, table: str, player: bytes, faults: dict[Fault, str], repaired: bool) -> None:
        by_kind = {fault.kind: (fault, node) for fault, node in faults.items()}
        fault, node = by_kind.get("ghost") or next(iter(by_kind.values()))
        finding = self.reply.findings.add(player=player.decode(errors="backslashreplace"), node=node)
        board = self._view.boards_by_id.get(board_of(table))
        if board and is_ladder(table):
            finding.ladder.CopyFrom(target_named(board, table).message)
        if fault.kind == "store":
            finding.kind = api.FINDING_KIND_STORE_DIFFERS
            finding.message = "the store does not give what is in memory"
            return
        finding.repaired = repaired
        if len(by_kind) == 2:
            finding.kind, finding.message = api.FINDING_KIND_WRONG_SCORE, "the band's score or time is not the record's"
        elif fault.kind == "ghost":
            finding.kind, finding.message = api.FINDING_KIND_GHOST, "the band has a key that no record has"
        else:
            finding.kind, finding.message = api.FINDING_KIND_MISSING, "the band lacks the record's key"
