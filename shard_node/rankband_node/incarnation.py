"""One run of a node: one lease, one journal, one connection to Redis. To lose any of them ends it."""

import asyncio
from collections.abc import Callable
from typing import Any

import psutil

from rankband_core.cluster import timekeeping
from rankband_core.cluster.context import Context, retry_forever
from rankband_core.errors import Refused
from rankband_core.peers import joining, messages, supervision
from rankband_core.shardmap.entries import Incarnation
from rankband_core.shardmap.lease import IncarnationEnded, Lease
from rankband_node.admin.auditor import Auditor
from rankband_node.admin.pruning import Pruner
from rankband_node.admin.scanning import count_entrants, count_held, dump, scan
from rankband_node.admin.tasks import AdminTask, AdminTasks
from rankband_node.bands.bands import Bands
from rankband_node.bands.mover import Mover
from rankband_node.bands.sorted_sets import SortedSets
from rankband_node.checkup import checkup
from rankband_node.home.home import Home
from rankband_node.home.reconciler import Reconciler
from rankband_node.home.scrubber import Scrubber
from rankband_node.tails.copies import Copies

_TABLES_AT_ONCE = 20_000


class RunningIncarnation:
    def __init__(
        self, context: Context, incarnation: Incarnation, lease: Lease, sets: SortedSets, shortage: Callable[[], str]
    ) -> None:
        self.incarnation = incarnation
        self.lease = lease
        self._context = context
        self._view = context.view
        self._sets = sets
        self._home = Home(context, incarnation, lease, shortage)
        self._reconciler = Reconciler(context, self._home)
        self._copies = Copies(context, self._home)
        self._admin_tasks = AdminTasks(context, self._home, lease)
        self._bands = Bands(context.view, incarnation.id, lease, sets)
        self._mover = Mover(context, incarnation.id, self._bands, sets)

    async def run(self) -> None:
        with self._view.listening(self._bands.notice):
            async with asyncio.TaskGroup() as tasks:
                for part in (self._home, self._reconciler, self._copies, self._admin_tasks, self._mover):
                    tasks.create_task(part.run())
                tasks.create_task(retry_forever(Pruner(self._context, self._home).run, "let go of past players"))
                tasks.create_task(retry_forever(Scrubber(self._context, self._home).run, "check the stored slots"))
                await self._view.until(self._reason_to_end)
                raise IncarnationEnded(self._reason_to_end())

    def _reason_to_end(self) -> str:
        if self.incarnation.id not in self._view.incarnations:
            return "its lease ran out"
        entry = self._view.nodes.get(self.incarnation.node)
        return entry.unfit if entry and entry.dismissed == self.incarnation.id else ""

    async def answer(self, call: messages.Call[Any]) -> object:
        match call:
            case messages.QueryBands():
                return await self._query(call.band_queries)
            case messages.Lookup():
                return self._home.lookup(call.asks)
            case messages.Deliver():
                return await self._bands.deliver(call)
            case messages.Submit():
                return self._home.decline_damaged(call.writes, await self._admin_tasks.submit(call.writes))
            case messages.Copy():
                await self._bands.copy(call)
                return None
            case messages.QueryCopies() if self.lease.holds():
                return await self._copies.answer(call)
            case messages.ExpectSlot():
                self._home.transit.expect(call)
                return None
            case messages.LookupProfile():
                return self._home.profile(call.player)
            case messages.Scan() if self.lease.holds():
                return scan(call, self._home)
            case messages.CountHeld() if self.lease.holds():
                return await count_held(call, self._home)
            case messages.CountEntrants() if self.lease.holds():
                return count_entrants(call, self._home)
            case messages.Dump() if self.lease.holds() and not self._view.dropped(call.ladder):
                return dump(call, self._home.slots)
            case _ if isinstance(call, AdminTask):
                return await self._admin_tasks.answer(call)
            case messages.Unhide():
                return await self._admin_tasks.unhide(call.writes)
            case joining.Merge() | joining.ExpectParcel() | joining.DeliverParcel() | joining.CopyBoard():
                return await self._admin_tasks.join(call)
            case supervision.AskReport():
                return self._report()
            case supervision.Examine():
                return await checkup(self._context, self.incarnation.node, call)
            case supervision.AskUsage():
                return await self._usage(call.brief)
            case supervision.AuditSlots():
                return await Auditor(self._context, self.incarnation.id, self._home).slots(call.slots, call.repair)
            case supervision.AuditKeys():
                return await Auditor(self._context, self.incarnation.id, self._home).keys(call.keys)
        raise Refused(f"a node takes no {type(call).__name__}")

    async def _query(self, band_queries: list[messages.BandQuery]) -> messages.BandResults:
        lacks_keys = bool(self._view.lacking) and any(query.ladder in self._view.lacking for query in band_queries)
        results = await self._bands.query(band_queries)
        results.stale |= lacks_keys
        return results

    def _report(self) -> supervision.Report:
        home = self._home
        settled, settled_revision = self._reconciler.settled
        return supervision.Report(
            serving={slot.number: slot.epoch for slot in home.serving},
            settled=settled,
            settled_revision=settled_revision,
            revision=self._view.revision,
            keys=sum(self._sets.sizes.values()),
            unconfirmed_keys=home.key_delivery.unconfirmed,
            delivery_lag_s=home.key_delivery.lag_s,
            snapshot_lag_bytes=home.snapshots.owed_bytes,
            trouble=home.trouble or ("" if self.lease.holds() else "it cannot renew its lease in the shard map"),
            damaged={number: epoch for number, (epoch, _) in home.damaged.items()},
            damage=next((why for _, why in home.damaged.values()), ""),
            append_lag_s=max(self._context.clock.elapsed_s() - home.writer.appending_since_s, 0),
            clocks=timekeeping.readings(self._context.clock),
        )

    async def _usage(self, brief: bool) -> supervision.Usage:
        memory, sizes, loading = await self._sets.memory(), self._sets.sizes, self._view.loading
        usage = supervision.Usage({}, [], {}, {}, psutil.Process().memory_info().rss, *memory, 0, 0)
        usage.loading_keys = sum(sizes.get(name, 0) for name in loading) if brief else 0
        tables_seen = 0
        for slot in self._home.serving if loading or not brief else ():
            if brief:
                usage.loading_records += sum(len(slot.tables[name]) for name in slot.tables.keys() & loading.keys())
            else:
                usage.slot_values[slot.number] = sum(map(len, slot.tables.values()))
                usage.slot_traffic[slot.number] = slot.traffic
            if (tables_seen := tables_seen + len(slot.tables)) > _TABLES_AT_ONCE:
                tables_seen = 0
                await asyncio.sleep(0)
        if not brief:
            usage.slot_values |= dict.fromkeys(self._home.damaged, 0)
            usage.ladder_keys, usage.band_traffic = dict(sizes), self._bands.traffic()
        return usage
