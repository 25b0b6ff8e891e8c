"""Histories, held scores and hidden players as plain data: what the command line prints and the console shows."""

from collections.abc import Sequence

from rankband.durations import to_clock
from rankband.plain import Fields, score_fields
from rankband.scores import format_of, format_scores
from rankband.times import format_time
from rankband.v1.audit_pb2 import Change, Effect, Record
from rankband.v1.moderation_pb2 import HeldScore, HiddenPlayer
from rankband.v1.types_pb2 import Board, Column


def given(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value}


def record_fields(record: Record, columns: Sequence[Column]) -> Fields:
    score, *subscores = format_scores((record.score, *record.subscores), columns)
    time = format_time(record.time_us, "UTC")
    scores = {"score": score, "score_text": format_of(columns[0]) == "time" and to_clock(score), "subscores": subscores}
    return given({**scores, "time": time, "metadata": record.metadata})


def effect_fields(effect: Effect) -> Fields:
    if not effect.HasField("ladder"):
        return {"fact": effect.fact, "before": effect.fact_before or None, "after": effect.fact_after or None}
    ladder, columns = effect.ladder, effect.columns
    return {
        **given({"board": ladder.board, "period": ladder.period, "segment": ladder.segment}),
        **given({"hidden": effect.fact == "hidden"}),
        "before": record_fields(effect.before, columns) if effect.HasField("before") else None,
        "after": record_fields(effect.after, columns) if effect.HasField("after") else None,
    }


def change_fields(change: Change) -> Fields:
    names = ("board", "event_id", "reason", "source", "position", "period", "revision", "other_player")
    return {
        "time": format_time(change.time_us, "UTC"),
        "action": change.action,
        "caller": change.caller,
        **given({name: getattr(change, name) for name in names}),
        **({"sent": record_fields(change.sent, change.columns)} if change.HasField("sent") else {}),
        "effects": list(map(effect_fields, change.effects)),
    }


def held_fields(held: HeldScore, board: Board) -> Fields:
    item = held.submission
    return {
        "id": held.hold.id,
        "board": item.board,
        "player": item.player,
        **score_fields(item, board),
        "time": format_time(item.time_us, board.timezone),
        "event_id": item.event_id,
        "segments": list(item.segments),
        "metadata": item.metadata,
        "rule": held.hold.rule,
        "reason": held.hold.reason,
        "held_at": format_time(held.held_us, board.timezone),
        "caller": held.caller,
    }


def hidden_fields(hidden: HiddenPlayer) -> Fields:
    since = format_time(hidden.hidden_us, "UTC")
    return {"player": hidden.player, "since": since, "by": hidden.caller, "reason": hidden.reason}
