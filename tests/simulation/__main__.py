"""Runs many seeds on every core, or replays one with its trace."""

import gc
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import Annotated

import typer

from tests.simulation.run import play_seed

_TOTALS = (
    "applied",
    "duplicate",
    "unknown",
    "exact read",
    "marked read",
    "erasure",
    "contest score",
    "fault",
    "Copy",
    "steps",
)
_PROGRESS_EVERY_S = 10


def _report(seeds, outcomes):
    """True if every seed was clean."""
    totals, failed = Counter(), {}
    began_s = told_s = time.monotonic()
    for done, (seed, (findings, counts)) in enumerate(zip(seeds, outcomes, strict=True), 1):
        totals += counts
        for name, finding in findings.items():
            failed.setdefault(seed, []).append(name)
            print(f"seed {seed} fails {name}: {finding}", flush=True)
        if time.monotonic() - told_s >= _PROGRESS_EVERY_S:
            told_s = time.monotonic()
            left_s = (told_s - began_s) / done * (len(seeds) - done)
            print(f"{done:,} of {len(seeds):,} seeds run, {len(failed):,} failed, {left_s:,.0f} s left", flush=True)
    print(", ".join(f"{what}: {totals[what]:,}" for what in _TOTALS))
    for seed, names in failed.items():
        print(f"failed {', '.join(names)}: make simulate SEED={seed}")
    print(f"{len(seeds) - len(failed):,} of {len(seeds):,} seeds clean, in {totals['cpu_s']:.1f} s of CPU")
    return not failed


def main(
    seeds: Annotated[int, typer.Option(min=1)] = 100,
    first: int = 0,
    seed: int | None = None,
    jobs: Annotated[int, typer.Option(min=1)] = os.cpu_count() or 1,
):
    if seed is not None:
        raise typer.Exit(not _report([seed], [play_seed(seed, print)]))
    chosen = range(first, first + seeds)
    # Frozen, the modules are not searched for garbage after each seed.
    pool = ProcessPoolExecutor(min(jobs, seeds), initializer=gc.freeze)
    try:
        raise typer.Exit(not _report(chosen, pool.map(play_seed, chosen)))
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    typer.run(main)
