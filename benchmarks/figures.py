"""What a benchmark is given and what it reports: a figure beside its baseline from the same run."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

K = TypeVar("K")


@dataclass(frozen=True)
class Options:
    players: int
    rounds: int
    seconds: float
    only: str
    podium_port: int
    nakama_port: int
    nakama_key: str
    peers_filled: bool

    def wants(self, row: str) -> bool:
        return re.search(self.only, row, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str
    baseline: str = ""
    baseline_value: float = 0
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.value / self.baseline_value

    def __str__(self) -> str:
        line = f"{self.work:52}{_number(self.value):>10} {self.unit:8}"
        if self.baseline:
            line += f"{self.ratio:6.2f} × {self.baseline} ({_number(self.baseline_value)})"
        if self.at_least is not None:
            line += f"; at least {self.at_least}: {'met' if self.ratio >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            line += f"; at most {self.at_most}: {'met' if self.ratio <= self.at_most else 'MISSED'}"
        return line + f"; {self.note}" * bool(self.note)


def listed(parts: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {_number(value)}" for name, value in parts.items())


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def interleaved(rounds: int, measures: Mapping[K, Callable[[], float]]) -> dict[K, float]:
    """Each measure's median. Taking turns spreads the machine's moods over all of them."""
    results: defaultdict[K, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for name, measure in measures.items():
            results[name].append(measure())
    return {name: statistics.median(values) for name, values in results.items()}
