"""AuditService's replies as plain data, and as cells of a table. Times are in UTC."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.json_format import MessageToDict

from rankband.plain import Fields
from rankband.plain_audit import effect_fields, given
from rankband.times import format_time
from rankband.v1.audit_pb2 import Action, Holding
from rankband.v1.types_pb2 import Revision
from rankband_cli.output.places import score_text


def holding_fields(holding: Holding) -> Fields:
    fields = effect_fields(holding.value)
    del fields["before"]
    value = fields.pop("after")
    rest = given({"board": holding.board, "revision": holding.revision, "rank": holding.rank})
    return fields | rest | (value if isinstance(value, dict) else {"value": value})


def action_fields(action: Action) -> Fields:
    """`before` and `after` hold only the board's fields that differ."""
    before, after = (MessageToDict(board, preserving_proto_field_name=True) for board in (action.before, action.after))
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)] if action.finished else []
    return {
        "time": format_time(action.time_us, "UTC"),
        "action": action.method,
        "caller": action.caller,
        **given({name: getattr(action, name) for name in ("board", "period", "revision", "details")}),
        "finished": action.finished,
        "before": {name: before[name] for name in changed if name in before},
        "after": {name: after[name] for name in changed if name in after},
    }


def value_text(value: Any) -> str:
    """Of an effect's `before` or `after`, or a change's `sent`."""
    if isinstance(value, dict):
        return score_text(value)
    return value or "-"


def effect_cells(effect: Fields) -> list[str]:
    """Where, before and after."""
    where = [effect.get("fact") or effect["period"], effect.get("segment"), effect.get("hidden") and "(hidden)"]
    return [" ".join(filter(None, where)), value_text(effect["before"]), value_text(effect["after"])]


def revision_fields(revisions: Iterable[Revision]) -> list[Fields]:
    return [{"board": one.board, "period": one.period, "revision": one.revision} for one in revisions]


def revised_text(revisions: Iterable[Fields]) -> str:
    """A sentence for each, after a space."""
    return "".join(f" {one['period']} of {one['board']} is now at revision {one['revision']}." for one in revisions)
