"""Tiers: how they are written, and whom they reach."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from rankband.scores import format_of, format_score, parse_score
from rankband.v1.types_pb2 import Column, Tier

_SCORE = "score:"


def tier(name: str, reach: int | str, column: Column | None = None) -> Tier:
    """Describe a tier by its last rank, a share such as "1%", or a score such as "score:1500".

    A score is in the board's smallest unit, unless its `column` is given.
    """
    text = "".join(str(reach).split()).lower()
    if text.startswith(_SCORE):
        column = column or Column()
        return Tier(name=name, score=parse_score(text.removeprefix(_SCORE), column.decimals, format_of(column)))
    if re.fullmatch(r"[1-9]\d{0,17}", text, re.ASCII):
        return Tier(name=name, last_rank=int(text))
    if re.fullmatch(r"\d{0,3}\.?\d{1,9}%", text, re.ASCII) and 0 < float(text[:-1]) <= 100:
        return Tier(name=name, top_percent=float(text[:-1]))
    raise ValueError(f"{reach!r} is not a tier. Give a rank, a share or a score, as in 500, 1% or score:1500.")


def format_reach(given: Tier, decimals: int) -> str:
    if given.HasField("score"):
        return _SCORE + format_score(given.score, decimals)
    return str(given.last_rank) if given.last_rank else f"{given.top_percent:.9f}".rstrip("0").rstrip(".") + "%"


class Tiers:
    """A ladder's tiers, the best first."""

    def __init__(self, tiers: Sequence[Tier], descending: bool) -> None:
        self.tiers = list(tiers)
        self._sign = 1 if descending else -1
        self._reaches = lru_cache(maxsize=64)(self._reaches_in)

    def last_ranks(self, total: int) -> list[int]:
        """In a ladder of this size. A tier by score has 0."""
        return [last_rank for _, last_rank, _ in self._reaches(total)]

    def name(self, rank: int, total: int, score: int) -> str:
        """Of the first tier that reaches a player, or ""."""
        score *= self._sign
        for name, last_rank, least in self._reaches(total):
            if rank <= last_rank or (least is not None and score >= least):
                return name
        return ""

    def _reaches_in(self, total: int) -> list[tuple[str, int, int | None]]:
        # A share rounds up, so that the top 1% of a small ladder still has a player.
        return [
            (
                one.name,
                one.last_rank or -(-total * Fraction(repr(one.top_percent)) // 100),
                self._sign * one.score if one.HasField("score") else None,
            )
            for one in self.tiers
        ]
