"""The rules of ranking, written the plain way: what the service is compared with."""

from typing import NamedTuple


class Standing(NamedTuple):
    columns: tuple
    reached: int
    metadata: str


class SortedList:
    """One ladder that is fed in order of time."""

    def __init__(self, operator="best", orders=("desc",), shared=False):
        self.standings = {}
        self._operator = operator
        self._orders = orders
        self._shared = shared
        self._seen = {}
        self._time = 0

    def worth(self, columns):
        """Less is better."""
        return tuple(-value if order == "desc" else value for value, order in zip(columns, self._orders, strict=True))

    def submit(self, player, columns, event_id=None, metadata=""):
        """Returns "duplicate", "reused", "overflow", "changed" or "unchanged"."""
        if (player, event_id) in self._seen:
            return "duplicate" if self._seen[player, event_id] == columns else "reused"
        self._time += 1
        old, new = self.standings.get(player), tuple(columns)
        if old and self._operator == "add":
            new = tuple(map(sum, zip(old.columns, new, strict=True)))
            if not all(-(2**63) <= value < 2**63 for value in new):
                return "overflow"
        if old and self._operator == "best":
            new = min(old.columns, new, key=self.worth)
        if event_id:
            self._seen[player, event_id] = columns
        if old and new == old.columns:
            if self._operator == "set":
                self.standings[player] = old._replace(metadata=metadata)
            return "unchanged"
        self.standings[player] = Standing(new, self._time, metadata)
        return "changed"

    def rows(self):
        """(rank, player, columns), best first."""
        ordered = sorted(self.standings.items(), key=lambda item: (self.worth(item[1].columns), item[1].reached))
        rows = []
        for position, (player, standing) in enumerate(ordered, 1):
            tied = self._shared and rows and rows[-1][2] == standing.columns
            rows.append((rows[-1][0] if tied else position, player, standing.columns))
        return rows

    def ranks(self):
        return {player: rank for rank, player, _ in self.rows()}

    def rank_for(self, columns):
        worths, mine = [self.worth(standing.columns) for standing in self.standings.values()], self.worth(columns)
        return 1 + sum(worth < mine or (worth == mine and not self._shared) for worth in worths)


def rows_of(entries):
    return [(entry.rank, entry.player, (entry.score, *entry.subscores)) for entry in entries]
