"""Turns stored changes and values into AuditService's messages. A table that it does not know is still shown."""

from contextlib import suppress
from typing import Any

from google.protobuf.json_format import MessageToDict
from msgspec import DecodeError, json, structs

from rankband.v1 import audit_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Damaged
from rankband_core.model import formats
from rankband_core.model.boards import Board
from rankband_core.model.entrants import Entrant
from rankband_core.model.formats import VERSION, Held, Hiding
from rankband_core.model.keys import unpack_time
from rankband_core.model.leagues import stored_league
from rankband_core.model.names import (
    DISPLAY_NAMES,
    HIDDEN,
    UNPUBLISHED,
    entered_period,
    held_table,
    is_ladder,
    ladder_parts,
    league_table,
    membership_table,
    shown_ladder,
)
from rankband_core.model.segments import Membership
from rankband_core.model.writes import Action, Change, Effect
from rankband_router.backends.edits import given_event_id
from rankband_router.write.rulings import held_score

_SUBMISSIONS = (Action.BEST, Action.SET, Action.ADD)
MERGE_ACTIONS = (Action.MERGE_OUT, Action.MERGE_IN)
_JOINS = (*MERGE_ACTIONS, Action.CLONE)
_WITH_REASON = (Action.CORRECT, Action.VOID, Action.DISQUALIFY, Action.HIDE, Action.UNHIDE, Action.GRANT, *_JOINS)


def format_change(change: Change, time_us: int, board: Board | None) -> api.Change:
    write = change.write
    action = "submit" if write.action in _SUBMISSIONS else write.action.name.lower()
    if write.evidence and write.evidence.held_id and write.action is not Action.REJECT:
        action = "approve"
    told = api.Change(
        time_us=time_us,
        action=action,
        caller=write.caller,
        event_id=given_event_id(write),
        effects=[format_step(effect, board) for effect in steps(change)],
    )
    if write.action in _WITH_REASON:
        told.reason = write.metadata.decode()
    if write.action is Action.DISQUALIFY:
        told.period, told.revision = ladder_parts(write.ladders[0])[1], write.position
    elif write.action not in _JOINS:
        told.source, told.position = write.source.partition(":")[2], write.position
    if board:
        told.board = board.name
        told.columns.extend(board.definition.columns)
        if write.score and write.action not in _JOINS:
            metadata = b"" if told.reason else write.metadata
            told.sent.CopyFrom(_record(write.score + 2 * write.time + metadata, board))
    if write.evidence and write.evidence.reason:
        told.reason = write.evidence.reason.decode()
    if write.action is Action.HOLD:
        held = (after for table, _, after in change.effects if table == held_table(write.board))
        told.reason = "".join(formats.decode(scores, list[Held])[-1].reason for scores in held)
    return told


def steps(change: Change) -> list[Effect]:
    """A change's effects, without the home's own note of what it has yet to publish."""
    return [effect for effect in change.all_effects if effect[0] != UNPUBLISHED]


def format_step(effect: Effect, board: Board | None) -> api.Effect:
    """As part of a change, where the whole value of some tables would only repeat the changes that made it."""
    table, *sides = effect
    if table == HIDDEN:
        before, after = ("yes" if side else "" for side in sides)
    elif table.endswith(held_table("")):
        before, after = (" ".join(one.id for one in formats.decode(side, list[Held])) if side else "" for side in sides)
    else:
        return format_effect(effect, board)
    return api.Effect(fact=table.partition(":")[2], fact_before=before, fact_after=after)


def format_effect(effect: Effect, board: Board | None) -> api.Effect:
    table, before, after = effect
    ladder = table if is_ladder(table) else shown_ladder(table)
    if not (ladder and board):
        fact = table.partition(":")[2] or table
        return api.Effect(fact=fact, fact_before=_fact(table, before, board), fact_after=_fact(table, after, board))
    _, period, segment = ladder_parts(ladder)
    return api.Effect(
        ladder=pb.Ladder(board=board.name, period=period or "all", segment=segment),
        before=_record(before, board) if before else None,
        after=_record(after, board) if after else None,
        fact="" if ladder == table else "hidden",
        columns=board.definition.columns,
    )


def _record(record: bytes, board: Board) -> api.Record:
    layout = board.columns
    return api.Record(
        score=layout.score(record),
        subscores=layout.subscores(record),
        time_us=layout.reached_us(record),
        metadata=layout.metadata(record).decode(),
    )


def _fact(table: str, value: bytes, board: Board | None) -> str:
    if table == DISPLAY_NAMES:
        return value.decode()
    if board and table.startswith(membership_table(board.id, "")):
        return Membership.unpack(value).segment
    if board and board.leagues and table == league_table(board.id):
        return board.leagues.names[stored_league(value)]
    if value and entered_period(table):
        return json.encode(Entrant.unpack(value)._asdict()).decode()
    if value and table == HIDDEN:
        return json.encode(structs.asdict(formats.decode(value, Hiding))).decode()
    if value and board and table == held_table(board.id):
        scores = (held_score(board, held) for held in formats.decode(value, list[Held]))
        return json.encode([MessageToDict(score, preserving_proto_field_name=True) for score in scores]).decode()
    if value and value[0] <= VERSION:
        with suppress(Damaged, DecodeError):
            return json.encode(_legible(formats.decode(value, Any))).decode()
    return str(unpack_time(value)) if len(value) == 8 else str(_legible(value))


def _legible(value: object) -> object:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return "0x" + value.hex()
    if isinstance(value, dict):
        return {str(_legible(key)): _legible(item) for key, item in value.items()}
    return [_legible(item) for item in value] if isinstance(value, list) else value
