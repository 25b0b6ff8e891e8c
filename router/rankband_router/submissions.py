"""Checks submissions and packs them as writes."""

from collections.abc import Iterable

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.calls import Declined
from rankband_core.context import Context
from rankband_core.errors import Failure, invalid
from rankband_core.formats import Action, Write
from rankband_core.keys import pack_time
from rankband_core.names import ladder_name
from rankband_core.targets import Targets
from rankband_router.fields import packed_score, player_id, short_text


class Stamps:
    """Times for writes that have none. They only rise, so ties fall in the order of arrival."""

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._last_us = 0

    def reserve(self, count: int) -> int:
        """The first of this many."""
        first_us = max(self._clock.now_us(), self._last_us + 1)
        self._last_us = first_us + count - 1
        return first_us


class Packer:
    """Packs the submissions of one request."""

    def __init__(
        self, targets: Targets, now_us: int, source: str = "", only: pb.Ladder | None = None, replace: bool = False
    ) -> None:
        self._targets = targets
        self._now_us = now_us
        self._source = source
        self._only = only
        self._replace = replace
        self._position = 0
        self._board_name: str | None = None

    def pack_all(self, submissions: Iterable[api.Submission]) -> list[Write | Declined]:
        packed: list[Write | Declined] = []
        for stamp_us, submission in enumerate(submissions, self._now_us):
            try:
                packed.append(self.pack(submission, stamp_us))
            except Failure as failure:
                packed.append(Declined(failure.reason, str(failure)))
        return packed

    def pack(self, submission: api.Submission, stamp_us: int) -> Write:
        if (name := submission.board) != self._board_name:
            self._turn_to(name)
        board = self._board
        if submission.segments:
            raise invalid("segments", f"{board.name} has no segments")
        stamped = not submission.HasField("time_us")
        time_us = stamp_us if stamped else self._checked_time(submission.time_us)
        position = submission.position
        if position or self._source:
            self._check_position(position)
        metadata = submission.metadata
        return Write(
            self._action,
            player_id(submission.player),
            board.id,
            self._ladders,
            packed_score(board, submission.score, submission.subscores),
            pack_time(time_us),
            stamped,
            short_text(submission.event_id, "event_id", limits.EVENT_ID_BYTES_MAX),
            short_text(metadata, "metadata", limits.METADATA_BYTES_MAX) if metadata else b"",
            self._board_source,
            position,
        )

    def _turn_to(self, name: str) -> None:
        """Works out what all of a board's submissions share."""
        board = self._targets.known_board(name)
        self._ladders = (self._targets.choose(board, self._only).name if self._only else ladder_name(board.id),)
        self._action = Action.REPLACE if self._replace else board.action
        # A source belongs to its board, so that one created anew can take the same file again.
        self._board_source = self._source and f"{board.id}:{self._source}"
        self._board, self._board_name = board, name

    def _checked_time(self, time_us: int) -> int:
        if time_us > self._now_us + limits.FUTURE_MAX_US:
            raise invalid("time_us", f"is more than {limits.FUTURE_MAX_US // 60_000_000} minutes in the future")
        if time_us < limits.TIME_MIN_US:
            raise invalid("time_us", "is before the year 1")
        return time_us

    def _check_position(self, position: int) -> None:
        if not self._source:
            raise invalid("position", "needs the request's source")
        if position <= self._position:
            raise invalid("position", "must start at 1 or more, and rise")
        self._position = position
