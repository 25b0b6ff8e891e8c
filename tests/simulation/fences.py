"""Switches off one safety rule at a time, by rewriting the line that holds it."""

import inspect
import pkgutil
import textwrap
from contextlib import contextmanager
from typing import NamedTuple

from tests.simulation import erasure_stories, long_stories, outage_stories, stories, tails


class Fence(NamedTuple):
    function: str
    code: str
    without: str
    story: object  # in which it matters
    checker: str  # that then fails


@contextmanager
def switched_off(fence):
    function = pkgutil.resolve_name(fence.function)
    source, compiled, original = textwrap.dedent(inspect.getsource(function)), {}, function.__code__
    if source.count(fence.code) != 1:
        raise LookupError(f"{fence.function} has changed: find where `{fence.code}` went, and update its fence")
    exec(source.replace(fence.code, fence.without), function.__globals__, compiled)
    function.__code__ = compiled[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


_BANDS, _HOME, _WRITER = (
    "rankband_node.bands.bands:Bands.",
    "rankband_node.home.home:Home.",
    "rankband_node.home.writer:Writer.",
)
_BATCH, _CHORES = "rankband_node.rules.decide:_Batch.", "rankband_node.home.reconciler:Reconciler."
_DELIVERY = "rankband_node.home.key_delivery:KeyDelivery."
_SCRUBBER = "rankband_node.home.scrubber:Scrubber."
_ERASE = "rankband_node.admin.eraser:Eraser.erase"
_HELD, _STALE = "await self._lease.held()", "not self._lease.holds()"

# A comment says what goes wrong without the fences that follow it.
FENCES = {
    # A replaced node acknowledges a write that the slot's next home never sees.
    "lease check of a write": Fence(_WRITER + "_commit", _HELD, "pass", stories.write_to_the_replaced, "durable"),
    # A replaced node gives old records or ranks as exact.
    "lease check of a record": Fence(
        _HOME + "lookup", _STALE, "False", stories.read_the_replaced_home, "no_silent_guess"
    ),
    "lease check of a band": Fence(_BANDS + "query", _STALE, "False", stories.read_the_replaced_band, "exact_ranks"),
    # Two next homes disagree on an append.
    "lease check of a recovery": Fence(_HOME + "_take", _HELD, "pass", stories.next_homes_disagree, "exact_ranks"),
    # A late delivery brings back a key that was removed.
    "ended incarnation": Fence(
        _BANDS + "deliver",
        "call.home not in self._view.incarnations",
        "False",
        stories.delivery_from_the_dead,
        "exact_ranks",
    ),
    "delivery number": Fence(
        _BANDS + "deliver",
        "call.number <= self._numbers.get(call.home, 0)",
        "False",
        stories.delivery_overtaken,
        "exact_ranks",
    ),
    # Keys land on a node that no longer has their range, or that is about to clear it.
    "revision of a delivery": Fence(
        _BANDS + "deliver", " <= call.revision", "", stories.delivery_after_a_move, "exact_ranks"
    ),
    "revision of a call": Fence(
        "rankband_core.peers.client:admit",
        "await view.catch_up(envelope.revision)",
        "pass",
        stories.refill_of_a_laggard,
        "exact_ranks",
    ),
    # A node confirms keys that were meant for the last holder of its address.
    "incarnation of a call": Fence(
        "rankband_node.node:Node.receive",
        " or running.incarnation.id != envelope.incarnation",
        "",
        long_stories.delivery_to_another_node,
        "exact_ranks",
    ),
    # A coordinator obeys another cluster's admin.
    "cluster of a call": Fence(
        "rankband_core.peers.client:admit",
        "envelope.cluster != view.cluster_id",
        "False",
        long_stories.order_from_another_cluster,
        "stray order",
    ),
    # After etcd goes back to a backup, new snapshots rank below old ones, and writes are lost.
    "later home": Fence(
        "rankband_node.home.recovery:recover",
        "header.epoch >= epochs[number]",
        "False",
        long_stories.map_from_a_backup,
        "rebuildable",
    ),
    # The retention drops the entries that a recovery is about to replay.
    "second read of a header": Fence(
        "rankband_node.home.recovery:recover",
        " if latest[number] == headers[number]",
        "",
        long_stories.tail_dropped_during_a_recovery,
        "durable",
    ),
    # A band goes live with keys missing, or with old ones.
    "revision of a report": Fence(
        "rankband_coordinator.assignment:filled",
        " and reports[band.incarnation].revision >= generation",
        "",
        long_stories.refill_that_its_node_never_hears_of,
        "exact_ranks",
    ),
    # A flushed Redis reads as an empty band.
    "live count": Fence("rankband_node.bands.set_reads:Reading.results", "expect(", "(", stories.flush, "exact_ranks"),
    # Writes are lost at the next failover.
    "snapshot before serving": Fence(
        _HOME + "_take", "await self.snapshots.write(", "(", stories.every_slot_moves, "rebuildable"
    ),
    # A key that was not delivered before a crash never is.
    "dirty keys of a tail": Fence(
        "rankband_node.home.recovery:_replay", "note_keys(", "(", stories.undelivered, "exact_ranks"
    ),
    "dirty keys of a snapshot": Fence(
        "rankband_node.home.recovery:_load",
        "snapshot.unconfirmed.items()",
        "()",
        stories.undelivered_twice,
        "exact_ranks",
    ),
    "confirmation before a snapshot": Fence(
        "rankband_node.home.snapshots:Snapshots._write",
        "await self._key_delivery.confirmed()",
        "pass",
        stories.undelivered_and_let_go,
        "exact_ranks",
    ),
    # A caller does not read its own write.
    "confirmation before a reply": Fence(
        _WRITER + "submit",
        "await self._key_delivery.confirmed(writes)",
        "pass",
        stories.delivery_overtaken,
        "exact_ranks",
    ),
    "backlog before a reply": Fence(
        _DELIVERY + "confirmed", "late.concerns(writes)", "False", stories.delivery_overtaken, "exact_ranks"
    ),
    # A removed key comes back.
    "order of a late key": Fence(
        _DELIVERY + "run", "self._follow_backlogs(states)", "pass", outage_stories.late_key_changes_again, "exact_ranks"
    ),
    # A key that was late at a crash is never delivered.
    "position of a backlog": Fence(
        _DELIVERY + "confirmed_position",
        "late.after",
        "self._sent_position",
        outage_stories.home_dies_with_a_backlog,
        "exact_ranks",
    ),
    # An outage of the store fails every node over.
    "half of the nodes stay": Fence(
        "rankband_coordinator.fitness:at_fault",
        "2 * len(faulty) > len(nodes)",
        "False",
        outage_stories.outage_of_the_store,
        "moved in an outage",
    ),
    # A node that is cut off keeps its share.
    "end of a dismissed incarnation": Fence(
        "rankband_node.incarnation:RunningIncarnation._reason_to_end",
        "entry.dismissed == self.incarnation.id",
        "False",
        outage_stories.node_cut_off("store"),
        "not failed over",
    ),
    # Ranks or final standings silently leave out a damaged slot's players.
    "mark of a ladder that lacks a slot": Fence(
        "rankband_node.incarnation:RunningIncarnation._query",
        "results.stale |= lacks_keys",
        "pass",
        outage_stories.damaged_slot,
        "exact_ranks",
    ),
    "reload after damage": Fence(
        "rankband_coordinator.assignment:reloading", "loading=True", "", outage_stories.damaged_slot, "exact_ranks"
    ),
    "count of a ladder that lacks a slot": Fence(
        "rankband_coordinator.periods.copying:Copier._count",
        " and not stale",
        "",
        outage_stories.slot_mended_after_the_grace,
        "exact_scores",
    ),
    # Damage is found only after a failover, when it costs the slot.
    "scrub of a snapshot": Fence(
        _SCRUBBER + "run",
        "not await self._has_snapshot(slot)",
        "False",
        outage_stories.scrubbed("blocks"),
        "convergence",
    ),
    "scrub of a tail": Fence(
        _SCRUBBER + "run", "await self._check_tail()", "pass", outage_stories.scrubbed("journal"), "convergence"
    ),
    # Two routers pass a board's cap together.
    "one new segment at a time": Fence(
        "rankband_node.home.segment_cap:admit",
        " | {_SEGMENT: 0}",
        "",
        outage_stories.segments_from_two_routers,
        "over the cap",
    ),
    # A move loses writes.
    "freeze": Fence(
        _BANDS + "deliver", "self.frozen.get(part.ladder)", "None", stories.writes_during_a_copy, "exact_ranks"
    ),
    # A node answers for a range that it gave away.
    "silence": Fence(
        "rankband_node.bands.mover:Mover._finish",
        "freeze.silent = True",
        "pass",
        stories.read_what_was_given_away,
        "exact_ranks",
    ),
    # A late copy from an earlier move brings back old keys.
    "move id": Fence(
        _BANDS + "copy",
        "self._view.ladder_revision(call.ladder) != call.revision",
        "False",
        stories.copy_of_an_earlier_move,
        "exact_ranks",
    ),
    # A band that moves back finds old keys.
    "clearing": Fence(_BANDS + "notice", "self._sets.keep_only(", "(", stories.there_and_back, "exact_ranks"),
    # A band goes live with keys missing, or with old ones.
    "generation of a refill": Fence(
        _CHORES + "_do_all",
        "self._generations(self._changed)",
        "{}",
        stories.loss_during_a_refill,
        "exact_ranks",
    ),
    "generation of a report": Fence(
        "rankband_coordinator.assignment:filled", "settled >= generation", "settled", stories.slow_refill, "exact_ranks"
    ),
    "home of a refill": Fence(
        "rankband_node.state.sorted_rows:SortedRows.slot",
        "is self._served[number]",
        "",
        stories.slots_leave_during_a_refill,
        "exact_ranks",
    ),
    "epoch of a report": Fence(
        "rankband_coordinator.assignment:settled_revision",
        " and report.settled.get(slot) == assignment.epoch",
        "",
        stories.next_home_slow_to_recover,
        "exact_ranks",
    ),
    # Final standings lack an acknowledged write.
    "confirmation before a close": Fence(
        _CHORES + "_do_all",
        "await home.key_delivery.confirmed()",
        "pass",
        stories.undelivered_at_the_close,
        "exact_scores",
    ),
    "last batch before a close": Fence(
        _CHORES + "_do_all",
        "async with home.writer.between_batches:",
        "if True:",
        stories.unjournaled_at_the_close,
        "exact_scores",
    ),
    # A retry counts twice.
    "event id": Fence(_BATCH + "__init__", "group.remembered(self._marks)", "{}", stories.retry_after_a_crash, "once"),
    "event id of an earlier call": Fence(
        _BATCH + "_settle", "self._digests[hashed] = ", "", stories.calls_in_one_batch("a", "a"), "once"
    ),
    "source position": Fence(
        "rankband_node.rules.sources:Sources.decide",
        "position <= decided",
        "False",
        stories.retry_after_a_crash,
        "once",
    ),
    "source position in a column": Fence(
        "rankband_node.rules.sources:out_of_line", " < position", "", stories.retry_after_a_crash, "once"
    ),
    # Of two writes to one player in a batch, the first is lost.
    "record of an earlier write": Fence(
        _BATCH + "_settle", "self._overlay.record(", "(", stories.one_player_at_once, "durable"
    ),
    "record of an earlier call": Fence(
        _BATCH + "_settle", "self._overlay.record(", "(", stories.calls_in_one_batch("a", "b"), "durable"
    ),
    # A band that is counted without Redis includes keys that are only being copied to its node.
    "bounds of a count": Fence(
        "rankband_node.bands.sorted_sets:SortedSets._needs_only_size",
        "query.start <= index.start and index.end <= query.end",
        "True",
        stories.count_a_band_that_is_growing,
        "exact_ranks",
    ),
    # A player who moves between two bands during a read is shown twice.
    "players seen": Fence(
        "rankband_router.read.page_reader:Walk.take",
        "seen.add(player)",
        "pass",
        stories.between_two_bands,
        "clean_pages",
    ),
    # A player's records stay in the segment that they left.
    "move between segments": Fence(
        "rankband_node.rules.overlay:Overlay._effects_with_moves",
        "for ladder in placing.moves",
        "for ladder in ()",
        stories.change_region,
        "exact_scores",
    ),
    # An erased player comes back.
    "time of an erasure": Fence(
        "rankband_node.state.erasures:refusal",
        "write.time <= erased_at(erased, write.player)",
        "False",
        erasure_stories.erase_after_a_close,
        "erased",
    ),
    # An erased player stays in the store.
    "cut of the journals": Fence(
        _ERASE,
        "await JournalCutter(self._context, player, still_home).cut(",
        "(",
        erasure_stories.erase_after_a_close,
        "erased",
    ),
    # A dead node's last append brings an erased id back into the store.
    "seal": Fence(
        "rankband_core.store.seals:seal",
        "await _seal_if_empty(store, journal, position, time_us)",
        "break",
        erasure_stories.append_arrives_after_the_erasure(first_of_its_incarnation=False),
        "erased",
    ),
    "first entry": Fence(
        _HOME + "_take",
        "await self.writer.commit_apart()",
        "pass",
        erasure_stories.append_arrives_after_the_erasure(first_of_its_incarnation=True),
        "erased",
    ),
    # Commands that Redis ran late leave keys behind, an erased player's among them.
    "sweep of Redis": Fence(
        "rankband_node.node:_remove_stragglers",
        "await sets.remove_earlier_incarnations()",
        "pass",
        erasure_stories.keys_arrive_after_their_incarnation,
        "erased",
    ),
    # An erased player is still shown.
    "cut of the standings": Fence(
        _ERASE,
        "await StandingsCutter(self._context, player, still_home).cut()",
        "pass",
        erasure_stories.erase_after_a_close,
        "erased",
    ),
    "word to the caches": Fence(
        _ERASE, "not await self._view.swap({ERASURE: 0})", "False", erasure_stories.erase_after_a_close, "erased"
    ),
    # A router that has not heard of a trim takes what is left for the whole ladder.
    "end of a tiered ladder": Fence(
        "rankband_core.shardmap.entries:Ladder.serves", "end <= self.end", "True", tails.read_past_a_trim, "exact_ranks"
    ),
    # A tail is never sorted again, and its ranks leave their bounds.
    "changes since a sorted copy": Fence(
        "rankband_node.state.entries:count_key_changes",
        "counts[table] += 1",
        "pass",
        tails.tail_changes_after_its_copy,
        "tails",
    ),
    # The period never closes.
    "wait for a close": Fence(
        _ERASE, "while self._tables(slot, player):", "while False:", erasure_stories.erase_during_a_close, "convergence"
    ),
}
