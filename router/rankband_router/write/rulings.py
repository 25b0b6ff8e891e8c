"""What callers are told of scores that were held, approved or counted out of sight, and of their attempts."""

from collections.abc import Sequence

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1.moderation_pb2 import HeldScore
from rankband_core.model.boards import Board
from rankband_core.model.entrants import Entrant
from rankband_core.model.formats import Held
from rankband_core.model.keys import unpack_time
from rankband_core.model.names import entered_period
from rankband_core.model.segments import named_segments
from rankband_core.peers.messages import Duplicate, Outcome, Ruling
from rankband_router.codec.fields import write_score


def write_ruling(result: api.SubmitResult, board: Board, ruling: Ruling, missed: Sequence[str] = ()) -> None:
    result.duplicate, result.hidden = ruling.duplicate, ruling.hidden
    if ruling.held:
        result.held.CopyFrom(_hold(ruling.held))
    if ruling.effects:
        write_score(result, board.columns, ruling.effects[0][2])
        end = board.columns.reached_end
        result.changed = any(before[:end] != after[:end] for _, before, after in ruling.effects)
    if not ruling.duplicate:
        result.missed_periods.extend([*missed, *ruling.missed])


def held_score(board: Board, held: Held) -> HeldScore:
    write = held.write
    submission = api.Submission(
        board=board.name,
        player=write.player.decode(),
        score=board.columns.score(write.score),
        subscores=board.columns.subscores(write.score),
        event_id=write.event_id.decode(),
        time_us=unpack_time(write.time),
        metadata=write.metadata.decode(),
        segments=named_segments(write.ladders),
    )
    return HeldScore(hold=_hold(held), submission=submission, held_us=held.held_us, caller=write.caller)


def entrant_in(outcome: Outcome) -> Entrant | None:
    """The player's part in the period after a write, on a board that limits entry."""
    if isinstance(outcome, list):
        return next((Entrant.unpack(after) for table, _, after in outcome if entered_period(table)), None)
    return Entrant.unpack(outcome.entrant) if isinstance(outcome, Duplicate | Ruling) and outcome.entrant else None


def _hold(held: Held) -> api.Hold:
    return api.Hold(id=held.id, rule=held.rule, reason=held.reason)
