"""Joins values from another player or board to a player's own, as if one had had the events of both. Pure functions."""

from collections.abc import Mapping

from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.entrants import Entrant
from rankband_core.model.formats import Held
from rankband_core.model.keys import NO_SEAT
from rankband_core.model.leagues import is_seated, league_of, stored_league
from rankband_core.model.names import entered_period, held_table, is_ladder, ladder_parts, league_table, period_of
from rankband_core.model.segments import dimension_of
from rankband_core.model.writes import Action, Change, Effect, Write
from rankband_node.rules.hiding import Tables
from rankband_node.rules.memberships import Value, place


def absorbed(
    board: Board, carried: Mapping[str, bytes], value: Value, tables: Tables, strict: bool = False
) -> list[Effect]:
    """The effects on one board. A sum that does not fit raises if `strict`, and otherwise leaves the better score."""
    effects, league = [], b""
    if board.leagues:
        own_league = value(table := league_table(board.id))
        league = max(own_league, carried.get(table, b""))
        if stored_league(league) > stored_league(own_league):
            ladders = [name for name in tables() if name.startswith(board.id + "/") and value(name)]
            carried = {**dict.fromkeys(ladders, b""), **carried}
    for given, theirs in carried.items():
        table = _own_segment(board, given, value, tables) if board.segments.exclusive and is_ladder(given) else given
        own = value(table)
        if is_ladder(table):
            after = _joined(board, own, theirs, strict) if own and theirs else own or theirs
            if board.leagues:
                after = _seat(own, theirs, stored_league(league)) + after[len(NO_SEAT) :]
        else:
            after = league if table == league_table(board.id) else _joined_fact(board, table, own, theirs)
        effects.append((table, own, after))
    return effects


def carried_by(change: Change) -> dict[str, bytes]:
    """A change that found no values of the player's own does not repeat those that it gave them."""
    if change.write.score:
        return formats.decode(change.write.score, dict[str, bytes])
    return {table: after for table, _, after in change.effects}


def _joined(board: Board, own: bytes, theirs: bytes, strict: bool) -> bytes:
    layout, start = board.columns.bare, board.columns.seat_end
    records = sorted([own[start:], theirs[start:]])  # the better first
    winner, latest = records[0], max(layout.parts(record)[2] for record in records)
    if board.action is not Action.BEST and not (board.action is Action.SET and _tie(board, own, theirs)):
        winner = max(records, key=lambda record: layout.parts(record)[1 if board.action is Action.ADD else 2])
    score, reached, _ = layout.parts(winner)
    if board.action is Action.ADD:
        try:
            score = layout.add(*records)
        except OverflowError:
            if strict:
                raise
            score = records[0][: layout.score_end]
    return own[:start] + score + reached + latest + layout.metadata(winner)


def _tie(board: Board, own: bytes, theirs: bytes) -> bool:
    score = slice(board.columns.seat_end, board.columns.score_end)
    return own[score] == theirs[score]


def _seat(own: bytes, theirs: bytes, league: int) -> bytes:
    """One that either has in this league. With none, the home gives a new one."""
    seats = (record[: len(NO_SEAT)] for record in (own, theirs) if is_seated(record) and league_of(record) == league)
    return next(seats, NO_SEAT)


def _own_segment(board: Board, ladder: str, value: Value, tables: Tables) -> str:
    """In an exclusive dimension, a record goes where an event that names no segment would."""
    if (dimension := dimension_of(ladder_parts(ladder)[2])) not in board.segments.exclusive:
        return ladder

    def own_ladders(prefix: str, _: str) -> list[str]:
        return [table for table in tables() if table.startswith(prefix) and value(table)]

    omitted = (f"{period_of(ladder)}/{dimension}:",)
    event = Write(board.action, b"", board.id, omitted, b"", b"", False)
    return next(iter(place(event, omitted, board, value, own_ladders).ladders), ladder)


def _joined_fact(board: Board, table: str, own: bytes, theirs: bytes) -> bytes:
    if own and entered_period(table):
        one, other = Entrant.unpack(own), Entrant.unpack(theirs)
        return Entrant(True, one.used + other.used, one.granted + other.granted).pack()
    if own and table == held_table(board.id):
        scores = formats.decode(own, list[Held]) + formats.decode(theirs, list[Held])
        return formats.encode(sorted(scores, key=lambda held: held.held_us))
    return own or theirs
