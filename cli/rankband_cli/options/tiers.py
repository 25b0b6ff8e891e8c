"""Prize tiers, as in `--tiers 500,1%,10%`."""

import math
import re
from fractions import Fraction
from typing import NamedTuple

from rankband_cli.failures import CommandError


class Tier(NamedTuple):
    label: str

    def last_rank(self, total: int) -> int:
        """A share rounds up, so that the top 1% of a small ladder still has a player."""
        if self.label.endswith("%"):
            return math.ceil(total * Fraction(self.label[:-1]) / 100)
        return int(self.label)


def parse_tiers(text: str) -> list[Tier]:
    tiers = [Tier("".join(part.split())) for part in text.split(",")]
    for tier in tiers:
        fits = re.fullmatch(r"[1-9]\d{0,17}|\d{0,3}\.?\d{1,9}%", tier.label, re.ASCII)
        if not fits or (tier.label.endswith("%") and not 0 < tier.last_rank(100) <= 100):
            raise CommandError(f"{tier.label!r} is not a tier. List ranks or shares, best first, as in 500,1%,10%.")
    return tiers


def tier_of(rank: int, last_ranks: dict[str, int]) -> str:
    """The first tier listed that reaches the rank, or ""."""
    return next((label for label, last in last_ranks.items() if rank <= last), "")
