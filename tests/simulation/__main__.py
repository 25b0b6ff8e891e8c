"""Runs many seeds, or replays one with its trace."""

import time
from collections import Counter

import typer

from tests.simulation.run import simulate

_TOTALS = ("applied", "duplicate", "unknown", "exact read", "marked read", "fault", "Copy", "steps")


def main(seeds: int = 100, first: int = 0, seed: int | None = None):
    totals, failed = Counter(), 0
    chosen = range(first, first + seeds) if seed is None else [seed]
    began_s = time.process_time()
    for number in chosen:
        result = simulate(number, show=None if seed is None else print)
        totals += result.counts
        failed += bool(result.findings)
        for name, finding in result.findings.items():
            print(f"seed {number} fails {name}: {finding}", flush=True)
        if (done := number - first + 1) % 50 == 0 and seed is None:
            print(f"{done:,} seeds run, {failed:,} failed", flush=True)
    print(", ".join(f"{what}: {totals[what]:,}" for what in _TOTALS))
    print(f"{len(chosen) - failed:,} of {len(chosen):,} seeds clean, in {time.process_time() - began_s:.1f} s of CPU")
    if seed is not None:
        print(f"trace {result.digest}")
    raise typer.Exit(bool(failed))


typer.run(main)
