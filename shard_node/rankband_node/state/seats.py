"""The league groups that a home is filling. They are in no journal, so only the home that opens one fills it."""

from typing import NamedTuple

from rankband_core.model.formats import Entry


class OpenGroup(NamedTuple):
    seat: bytes
    taken: int
    number: int  # among the groups that this home has opened in its league and ladder


# By ladder and league.
OpenGroups = dict[tuple[str, int], OpenGroup]


class SeatingEntry(Entry, dict=True, gc=True):
    """An entry with what it does to the open groups, which is applied with it but is not encoded."""

    def with_seats(self, groups: OpenGroups, waiting: list[str]) -> "SeatingEntry":
        self.groups = groups
        self.waiting = waiting  # the ladders in which it leaves players with no seat
        return self
