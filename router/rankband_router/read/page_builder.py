"""A page whose keys have been read, and how it is written."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.targets import Target
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.group_ranks import ask_ranks, shown_ranks, write_labels
from rankband_router.backends.rank_resolver import Ranking
from rankband_router.codec.fields import add_entries, ranks_of, write_details
from rankband_router.codec.page_tokens import encode_token


class Token(NamedTuple):
    ladder: str
    key: bytes
    backward: bool


class PageBuilder(Struct, gc=False):
    page: api.Page
    target: Target
    keys: list[bytes]  # neighbours, best first
    before: int
    total: int
    exact: bool
    start: bytes = b""  # with no keys, the tokens lead on from here
    shown: slice | None = None  # if the keys are a league's whole group, those that the page has

    def keep_group(self, key: bytes, above: int, below: int) -> None:
        """Makes it a page of a key's neighbours in its group, which slides at either end to keep its size."""
        self.keys = [one for one in self.keys if one.startswith(key[: self.target.layout.seat_end])]
        start = max(min(self.keys.index(key) - above, len(self.keys) - above - below - 1), 0)
        self.shown = slice(start, start + above + below + 1)

    def can_use(self, asked: Ranking) -> bool:
        return 0 not in asked.ranks and not (self.target.board.leagues and any(asked.estimates))

    def ask(self, final: bool) -> PositionQuery | None:
        """The ranks that cannot be counted on from the page's position."""
        target, keys = self.target, self.keys
        if self.shown and not final:
            return None
        if keys and (final or target.board.leagues):
            # Final standings have a gap wherever a player was erased, and each group has ranks of its own.
            return PositionQuery(target.name, [keys[0], keys[-1], *ask_ranks(target, target.places(keys)).keys])
        # The first entry's tie may begin on an earlier page, in any band.
        return (
            PositionQuery(target.name, [target.place(keys[0])])
            if target.place_end and keys and self.before > 0
            else None
        )

    def write(self, asked: Ranking | None, total_guess: int) -> None:
        page, target, keys, before = self.page, self.target, self.keys, 0 if self.shown else max(self.before, 0)
        ranks: Sequence[int]
        totals = [len(keys)]
        if asked and len(asked.ranks) > 1:
            first, through, *rest = asked.ranks
            own = shown_ranks(target, Ranking(rest, asked.totals[2:], [None] * len(rest)))
            before, ranks, totals = first - 1, own.ranks, own.totals
        else:
            through = before + len(keys)
            ranks = ranks_of(target, keys, before + 1, min(asked.ranks[0], before + 1) if asked else before + 1)
        if self.shown:
            self.keys, ranks = keys[self.shown], ranks[self.shown]
        add_entries(page, target.layout, self.keys, ranks)
        page.exact = exact = self.exact and (not asked or (asked.exact and not asked.estimates[0]))
        page.total = totals[0] if self.shown else max(self.total if exact else total_guess, through)
        for entry, key in zip(page.entries, self.keys, strict=True) if target.board.labelled else ():
            write_labels(entry, target.board, key, entry.rank, page.total)
        page.ladder.CopyFrom(target.message)
        if target.period_end_us is not None:
            page.period_end_us = target.period_end_us
        if self.shown:
            return
        if before:
            page.previous_page_token = encode_token((target.name, keys[0] if keys else self.start, True))
        if through < self.total or not exact:
            page.next_page_token = encode_token((target.name, keys[-1] + b"\0" if keys else self.start, False))

    def write_age(self, age_s: float, ended: bool) -> None:
        """For a page of a tail, whose positions do not tell where it ends."""
        self.page.age_s = age_s
        if ended:
            self.page.next_page_token = ""

    def write_details(self, records: Sequence[bytes | None], names: Mapping[bytes, bytes]) -> None:
        layout = self.target.layout
        for entry, key, record in zip(self.page.entries, self.keys, records, strict=True):
            player = layout.player(key)
            if name := names.get(player):
                entry.display_name = name.decode()
            if record and layout.key(record, player) == key:
                write_details(entry, layout, record)
            elif not self.target.board.random_ties:
                # The score has just changed, and the new one's metadata is not this one's.
                entry.time_us = layout.reached_us(key)
