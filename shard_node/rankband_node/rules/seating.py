"""Gives seats in league groups to the records that have none, once the board's earlier periods are final."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from rankband_core.cluster.league_order import awaits_earlier
from rankband_core.model.formats import Entry
from rankband_core.model.keys import NO_SEAT
from rankband_core.model.leagues import Leagues, new_seat, stored_league
from rankband_core.model.names import board_of, is_ladder, league_table, period_of, shown_ladder
from rankband_core.model.writes import Effects
from rankband_core.peers.messages import Duplicate, Outcome, Ruling
from rankband_core.shardmap.view import ShardMap
from rankband_node.state.groups import Group
from rankband_node.state.seats import OpenGroup, OpenGroups, SeatingEntry
from rankband_node.state.slot import Slot

_SEAT_END = len(NO_SEAT)


def next_seat(groups: OpenGroups, slot: Slot, ladder: str, leagues: Leagues, value: bytes) -> bytes:
    """Takes a seat in the open group of the league in `value`, and notes that in `groups`, which is read first."""
    key = ladder, stored_league(value)
    group = groups.get(key) or slot.open_groups.get(key)
    if group is None or group.taken >= leagues.group_size:
        number = group.number + 1 if group else 0
        group = OpenGroup(new_seat(key[1], slot.number, slot.epoch, number), 0, number)
    groups[key] = OpenGroup(group.seat, group.taken + 1, group.number)
    return group.seat


def with_seat(record: bytes, seat: bytes) -> bytes:
    """A record that has a seat keeps it."""
    return seat + record[_SEAT_END:] if record.startswith(NO_SEAT) else record


class Seating:
    """For one batch, after its other rules. They see a player who comes twice in it with no seat both times."""

    def __init__(self, view: ShardMap) -> None:
        self._view = view
        self._groups: OpenGroups = {}
        self._waiting: dict[str, bool] = {}  # by ladder
        self._seats: dict[tuple[str, bytes], bytes] = {}  # given here, by ladder and player

    def seat(self, effects: Effects, group: Group, accepted: Sequence[int]) -> None:
        """Changes the effects of the accepted writes in place."""
        boards = {table: self._leagues(table) for table in set(effects.tables)}
        befores, afters, owners, counting = effects.befores, effects.afters, effects.owners(), set(accepted)
        unseated = [
            at
            for at, table, before, after in zip(count(), effects.tables, befores, afters)
            if (after or before).startswith(NO_SEAT) and boards[table] and owners[at] in counting
        ]
        # Looked up together, by board.
        known: dict[str, list[bytes]] = {}
        for at in unseated:
            found, n = boards[effects.tables[at]], owners[at]
            assert found
            ladder, leagues, table = found
            if seat := self._seats.get(key := (ladder, group.players[n])):
                befores[at], afters[at] = with_seat(befores[at], seat), with_seat(afters[at], seat)
            elif afters[at] and not self._must_wait(ladder):
                values = known.get(table) or known.setdefault(table, group.values(table))
                seat = self._seats[key] = next_seat(self._groups, group.homes[n], ladder, leagues, values[n])
                afters[at] = seat + afters[at][_SEAT_END:]

    def seated(self, player: bytes, outcome: Outcome) -> Outcome:
        """For an outcome whose effects were copied before their seats were given."""
        if isinstance(outcome, list):
            seats = ((self._seats.get((effect[0], player), NO_SEAT), *effect) for effect in outcome)
            return [(table, with_seat(before, seat), with_seat(after, seat)) for seat, table, before, after in seats]
        if isinstance(outcome, Duplicate) and outcome.ruling:
            return replace(outcome, ruling=self.seated(player, outcome.ruling))
        if isinstance(outcome, Duplicate | Ruling):
            return replace(outcome, effects=self.seated(player, outcome.effects))
        return outcome

    def noted(self, entry: Entry) -> Entry:
        waiting = [ladder for ladder, waits in self._waiting.items() if waits]
        return SeatingEntry(0, 0, entry.changes, entry.passes).with_seats(self._groups, waiting)

    def _leagues(self, table: str) -> tuple[str, Leagues, str] | None:
        """For a table of a league board's records: its ladder, the leagues, and the table of each player's."""
        ladder = table if is_ladder(table) else shown_ladder(table)
        board = self._view.boards_by_id.get(board_of(ladder)) if ladder else None
        return (ladder, board.leagues, league_table(board.id)) if board and board.leagues else None

    def _must_wait(self, ladder: str) -> bool:
        if ladder not in self._waiting:
            self._waiting[ladder] = awaits_earlier(self._view, period_of(ladder))
        return self._waiting[ladder]
