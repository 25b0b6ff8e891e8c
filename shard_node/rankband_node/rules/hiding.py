"""A hidden player's records are kept in tables beside their ladders. Those have no keys, so no read can show them."""

from collections.abc import Callable, Collection, Container, Iterable

from rankband_core.model import formats
from rankband_core.model.formats import Hiding
from rankband_core.model.keys import unpack_time
from rankband_core.model.names import HIDDEN, board_of, hidden_table, is_ladder, ladder_parts, period_of, shown_ladder
from rankband_core.model.writes import Effect, Write
from rankband_core.shardmap.view import ShardMap
from rankband_node.rules.memberships import Value

# The names of the tables in which one player may have a value.
Tables = Callable[[], Iterable[str]]


def is_gone(ladder: str, view: ShardMap) -> bool:
    """Whether nothing can reach it any more: its board is deleted, its season dropped or its standings expired."""
    board, entry = view.boards_by_id.get(board_of(ladder)), view.periods.get(period_of(ladder))
    return not (board and board.calendar.named(ladder_parts(ladder)[1])) or bool(entry and entry.state == "expired")


def hide(write: Write, value: Value, tables: Tables, view: ShardMap) -> list[Effect]:
    if value(HIDDEN):
        return []
    effects = [(HIDDEN, b"", formats.encode(Hiding(unpack_time(write.time), write.caller, write.metadata.decode())))]
    for table in tables():
        if (
            is_ladder(table)
            and (record := value(table))
            and not is_gone(table, view)
            and period_of(table) not in view.periods
        ):
            effects += [(table, record, b""), (hidden_table(table), b"", record)]
    return effects


def unhide(write: Write, value: Value, tables: Tables, view: ShardMap) -> list[Effect]:
    if not (hiding := value(HIDDEN)):
        return []
    effects = [(HIDDEN, hiding, b"")]
    for table in tables():
        if (ladder := shown_ladder(table)) and (record := value(table)):
            effects.append((table, record, b""))
            if not is_gone(ladder, view):
                effects.append((ladder, value(ladder), record))
    return effects


def open_tables(tables: Iterable[str], shut: Container[str]) -> list[str]:
    """Their names as if nobody were hidden, without the ladders of these periods."""
    shown = (shown_ladder(table) or table for table in tables)
    return [table for table in shown if not (is_ladder(table) and period_of(table) in shut)]


def out_of_sight(table: str) -> str:
    return hidden_table(table) if is_ladder(table) else table


class AsIfShown:
    """One hidden player's values with their records back in the ladders, so that the usual rules of scoring apply."""

    def __init__(self, value: Value, tables: Tables) -> None:
        self._value = value
        self._tables = tables

    def value(self, table: str, player: bytes) -> bytes:
        return self._value(out_of_sight(table))

    @property
    def tables(self) -> Collection[str]:
        return dict.fromkeys(filter(None, map(shown_ladder, self._tables())))
