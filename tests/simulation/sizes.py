"""Makes the product small and unhurried, so that a dozen players reach every path and an idle second costs little."""

import sys
from contextlib import contextmanager
from functools import cache
from importlib import import_module

SLOTS = 8  # divides 256, so players of the first slots keep theirs
# Patched in every module that has the name.
_EVERYWHERE = {
    "SLOTS": SLOTS,
    "WAIT_S": 1.5,
    "BLOCK_ROWS": 3,
    "BUCKET_ENTRIES": 1,
    "PAGE_FENCES": 2,
    "TOP_KEYS": 2,
    "STEP_COST": 12,
    "BAND_KEYS_MIN": 2,
    "CUTTABLE_KEYS": 4,
    "REFILL_SLOTS": 2,
}
_SIZES = {
    "rankband_coordinator.periods.closing._POLL_S": 0.25,
    "rankband_coordinator.periods.closing._SWEEP_EVERY_TURNS": 1,
    "rankband_coordinator.periods.copying._RETRY_S": 0.3,
    "rankband_coordinator.periods.copying._ROUND_ROWS": 4,
    "rankband_coordinator.service.band_calls._RETRY_S": 0.3,
    "rankband_coordinator.balancing.balancer._TURN_MIN_S": 5.0,
    "rankband_coordinator.balancing.runner._SLOT_POLL_S": 0.2,
    "rankband_coordinator.balancing.sampler._RETRY_S": 0.3,
    "rankband_coordinator.service.verifier._RETRY_S": 0.3,
    "rankband_coordinator.failover._POLL_S": 0.25,
    "rankband_coordinator.failover._GATHER_S": 1.0,
    "rankband_coordinator.tiering._TURN_S": 0.3,
    "rankband_coordinator.janitor._SLOW_EVERY_TURNS": 4,
    "rankband_core.store.compression._COMPRESSED_BYTES_MIN": 250,
    "rankband_core.shardmap.lease._RENEWALS_A_LEASE": 3,
    "rankband_core.shardmap.view.SWAP_KEYS_MAX": 2,
    "rankband_node.home.reconciler._CHUNK_KEYS": 1,
    "rankband_node.state.listing._STEP_ROWS": 1,
    "rankband_node.state.player_index._STEP_BYTES": 40,
    "rankband_node.state.slot._LARGE_TABLE": 1,
    "rankband_node.state.slot._STEP_VALUES": 2,
    "rankband_node.state.sorted_rows._STEP_PLAYERS": 2,
    "rankband_node.tails.sorted_copy._TIES_AT_ONCE": 2,
    "rankband_node.home.key_delivery._RETRY_S": 0.3,
    "rankband_node.state.buckets._BUCKET_CELLS": 4,
    "rankband_node.state.buckets._BUCKETS_AT_ONCE": 2,
    "rankband_node.state.player_index._CHUNK_ROWS": 2,
    "rankband_node.state.slot._PACKED_MIN": 2,
    "rankband_node.home.home._SETTLED_AT_ONCE": 2,
    "rankband_node.bands.mover.STEP_KEYS": 2,
    "rankband_node.bands.set_index._PAGE_SETS_MAX": 2,
    "rankband_node.bands.set_writes._PACKED_KEYS_MAX": 4,
    "rankband_node.bands.set_writes._SET_KEYS_MAX": 3,
    "rankband_node.bands.set_writes._SET_KEYS_NEW": 3,
    "rankband_node.bands.set_writes._SET_KEYS_MIN": 2,
    "rankband_node.bands.set_writes._UNLINKED_AT_ONCE": 1,
    "rankband_node.home.scrubber._REST_S": 10,
    "rankband_node.home.snapshots._COST_MIN_BYTES": 400,
    "rankband_node.home.snapshots.BLOCK_BYTES_MAX": 300,
    "rankband_node.home.writer.ENTRY_BYTES_MAX": 600,
    "rankband_router.scheduler.retry._PAUSE_FIRST_S": 0.05,
    "rankband_router.scheduler.retry._PAUSE_MAX_S": 0.5,
}


@cache
def _sizes():
    """Each as a module's variables, a name and its value."""
    sizes = []
    for path, value in _SIZES.items():
        module, _, name = path.rpartition(".")
        sizes.append((vars(import_module(module)), name, value))
    for variables in [vars(module) for name, module in sys.modules.items() if name.startswith("rankband_")]:
        sizes += [(variables, name, _EVERYWHERE[name]) for name in _EVERYWHERE.keys() & variables.keys()]
    return sizes


@contextmanager
def small_product():
    usual = [(variables, name, variables[name]) for variables, name, _ in _sizes()]
    try:
        for variables, name, value in _sizes():
            variables[name] = value
        yield
    finally:
        for variables, name, value in usual:
            variables[name] = value
