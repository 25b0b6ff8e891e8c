"""Edits: the writes that are no submission, such as a deletion, a new name or an admin's remedy."""

from rankband.v1.types_pb2 import Revision
from rankband_core import limits
from rankband_core.errors import Failure
from rankband_core.model.keys import pack_time
from rankband_core.model.names import period_parts
from rankband_core.model.writes import Action, Effect, Write
from rankband_core.peers.messages import Amended, Declined, Duplicate, Outcome, Ruling, Voided
from rankband_core.server.auth.caller import current_caller
from rankband_core.shardmap.view import ShardMap
from rankband_router.codec.fields import short_text
from rankband_router.scheduler.retry import home_not_ready

# No text starts with these, so an edit with a submission's event id is not taken for its retry. They are stored.
_ID_PREFIXES = {
    Action.DELETE: b"\xff",
    Action.RENAME: b"\xfe",
    Action.ANNOTATE: b"\xfe",
    Action.CORRECT: b"\xf8",
    Action.VOID: b"",  # It names the submission that it undoes.
    **{
        action: bytes([0xF8, action])
        for action in (Action.APPROVE, Action.REJECT, Action.HIDE, Action.UNHIDE, Action.GRANT)
    },
}


def edit(
    action: Action,
    player: bytes,
    now_us: int,
    board_id: str = "",
    ladders: tuple[str, ...] = (),
    event_id: str = "",
    text: bytes = b"",
) -> Write:
    """By the current caller. `text` is a reason, a name or metadata."""
    marked = _ID_PREFIXES[action] + short_text(event_id, "event_id", limits.EVENT_ID_BYTES_MAX) if event_id else b""
    time, caller = pack_time(now_us), current_caller().subject
    return Write(action, player, board_id, ladders, b"", time, True, marked, text, caller=caller)


def given_event_id(write: Write) -> str:
    """As its caller sent it."""
    return write.event_id.removeprefix(_ID_PREFIXES.get(write.action, b"")).decode(errors="ignore")


async def revisions_of(view: ShardMap, reply: Amended | Voided) -> list[Revision]:
    """The revisions that a home published. Afterwards this router reads them, so that its caller does."""
    if reply.revisions:
        await view.sync()
    named = [(period_parts(period), revision) for period, revision in reply.revisions.items()]
    return [
        Revision(board=board.name, period=period, revision=revision)
        for (board_id, period), revision in named
        if (board := view.boards_by_id.get(board_id))
    ]


def accepted(outcome: Outcome) -> list[Effect] | Duplicate | Ruling:
    """Or raises why it was not."""
    if outcome is None:
        raise home_not_ready()
    if isinstance(outcome, Declined):
        raise Failure(outcome.reason, outcome.message)
    return outcome
