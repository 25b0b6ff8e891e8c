"""Checks submissions and packs them as writes."""

import math
from collections.abc import Sequence
from operator import lt
from typing import Any

from msgspec.structs import replace

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.calls import Declined
from rankband_core.clock import TOLERANCE_US
from rankband_core.context import Context
from rankband_core.costs import STEP_COST, cost_of, costs_of, give_way
from rankband_core.errors import Failure, Reason, invalid
from rankband_core.formats import Action, Run, Write, refusal
from rankband_core.ingests import read_through_us
from rankband_core.keys import pack_time, pack_times
from rankband_core.names import ladder_name
from rankband_core.score_rules import NO_RULES
from rankband_core.segments import is_omitted
from rankband_core.shardmap.view import ShardMap
from rankband_core.targets import Targets, check_window
from rankband_router.columns import Columns
from rankband_router.evidence import IMPORTS, gather
from rankband_router.feeds import ClusterFull, Room, Span, ladders_fed, span_at, span_of
from rankband_router.fields import packed_score, player_id, short_text

Packed = Run | Sequence[Write | Declined]
_NO_SPAN = Span(0, 0, (), ())
_PLAIN_FIELDS = ("board", "player", "score", "time_us", "event_id", "metadata", "position")
_PLAIN = Columns(api.SubmitScoresRequest, "submissions", *_PLAIN_FIELDS, often_zero="score")
_BYTES_MAX = (limits.PLAYER_BYTES_MAX, limits.EVENT_ID_BYTES_MAX, limits.METADATA_BYTES_MAX)
_TOO_COSTLY = (
    f"submissions: a batch writes at most {limits.BATCH_ENTRIES_MAX:,} ladder entries, where each counts once more for "
    f"every {limits.METADATA_BYTES_AN_ENTRY} bytes of its metadata; nothing was done, so send it in parts"
)


class Stamps:
    """Times for writes that have none. They only rise, so ties fall in the order of arrival."""

    def __init__(self, context: Context) -> None:
        self._clock = context.clock
        self._last_us = 0

    def reserve(self, count: int) -> int:
        """The first of this many."""
        now_us = self._clock.now_us()
        # Unless the clock has been put right, when later stamps must not wait for it to catch up.
        first_us = max(now_us, self._last_us + 1) if self._last_us - now_us < TOLERANCE_US else now_us
        self._last_us = first_us + count - 1
        return first_us


class Packer:
    """Packs the submissions of one request. Give `held` back to the room once the writes have their outcomes."""

    def __init__(
        self,
        view: ShardMap,
        targets: Targets,
        room: Room,
        now_us: int,
        caller: str,
        source: str = "",
        only: pb.Ladder | None = None,
        replace: bool = False,
        backlog: bool = False,
    ) -> None:
        """In a `backlog` a stamp is when the event was published, and periods shut only as topics are read."""
        self.held: dict[str, None] = {}
        self.declined = False  # whether any submission was
        self.refusals: dict[int, Write] = {}  # by index: what tells the homes of a source's declined items
        self.missed: dict[int, tuple[str, ...]] = {}  # periods, by the id of the write
        self._view = view
        self._targets = targets
        self._room = room
        self._now_us = now_us
        self._backlog = backlog
        self._grace_clock_us = read_through_us(view, now_us) if backlog else now_us
        self._source = source
        self._only = only
        self._replace = replace
        self._caller = caller
        self._position = 0
        self._board_name: str | None = None
        self._spans: dict[str, Span] = {}  # the last of each board

    async def pack_request(self, request: api.SubmitScoresRequest, cost_max: float = math.inf) -> Packed:
        """Raises, with no room held, if the writes would cost more than `cost_max`."""
        columns = _PLAIN.of(request)
        run = columns and self._pack_alike(request.submissions[0], columns)
        if run and sum(costs_of(run)) <= cost_max:
            return run
        return await self.pack_all(request.submissions, cost_max)

    def _pack_alike(self, first: api.Submission, columns: dict[str, list[Any]]) -> Run | None:
        """Packs the first, and copies it for the rest. None if any could be refused, or feed other ladders."""
        boards, players, scores, times, event_ids, metadata, positions = (columns.get(f, []) for f in _PLAIN_FIELDS)
        if not (players and scores and len(set(boards)) == 1 and all(map(lt, positions, positions[1:]))):
            return None
        for texts, bytes_max in zip((players, event_ids, metadata), _BYTES_MAX, strict=True):
            if max(map(len, texts), default=0) > bytes_max:
                return None
        stamps = range(self._now_us, self._now_us + len(players))
        try:
            ends = [self._checked_time(end(times)) for end in (min, max)] if times else [stamps[0], stamps[-1]]
            like = self.pack(first, self._now_us)
        except Failure:
            like = None
        self._position = 0
        plain = like and like.ladders and not (like.evidence or self.missed)
        if not (like and plain and self._start_us <= ends[0] and ends[1] < self._end_us):
            self.missed.clear()
            return None
        return Run(
            replace(like, player=b"", score=b"", time=b"", event_id=b"", metadata=b"", position=0),
            players,
            list(self._board.columns.pack_each(scores)),
            list(pack_times(times or stamps)),
            event_ids or [b""] * len(players),
            metadata or [b""] * len(players),
            positions,
        )

    async def pack_all(
        self, submissions: Sequence[api.Submission], cost_max: float = math.inf
    ) -> list[Write | Declined]:
        try:
            return await self._pack_each(submissions, cost_max)
        except BaseException:
            self._room.release(self.held)
            raise

    async def _pack_each(self, submissions: Sequence[api.Submission], cost_max: float) -> list[Write | Declined]:
        packed: list[Write | Declined] = []
        cost, step_end = 0, STEP_COST
        for stamp_us, submission in enumerate(submissions, self._now_us):
            in_turn = submission.position > self._position
            try:
                packed.append(write := self.pack(submission, stamp_us))
                cost += cost_of(write)
            except Failure as failure:
                self.declined = True
                packed.append(Declined(failure.reason, str(failure)))
                if self._source and isinstance(failure, ClusterFull):
                    # If a later position passed it, its retry would be taken for a duplicate.
                    return packed + packed[-1:] * (len(submissions) - len(packed))
                if self._source and in_turn and submission.board == self._board_name:
                    self._note_refusal(len(packed) - 1, submission, failure)
            if cost > cost_max:
                raise Failure(Reason.LIMIT_REACHED, _TOO_COSTLY)
            if cost >= step_end:
                step_end = cost + STEP_COST
                await give_way()
        return packed

    def _note_refusal(self, index: int, submission: api.Submission, failure: Failure) -> None:
        """So that the item can count when it is sent again, after later ones."""
        self._position, player = submission.position, submission.player.encode()
        if 0 < len(player) <= limits.PLAYER_BYTES_MAX:
            write = Write(self._action, player, "", (), b"", b"", True, source=self._board_source)
            self.refusals[index] = refusal(replace(write, position=self._position), failure.reason)

    def pack(self, submission: api.Submission, stamp_us: int) -> Write:
        if (name := submission.board) != self._board_name:
            self._turn_to(name)
        board = self._board
        timed = submission.HasField("time_us")
        stamped = not (timed or self._backlog)
        time_us = stamp_us if stamped else self._checked_time(submission.time_us if timed else stamp_us)
        if not self._start_us <= time_us < self._end_us:
            self._enter(span_at(board, self._windows, time_us, self._grace_clock_us, self._view))
        position = submission.position
        if position or self._source:
            self._check_position(position)
        metadata, segments, subscores = submission.metadata, submission.segments, submission.subscores
        if len(event_id := submission.event_id.encode()) > limits.EVENT_ID_BYTES_MAX:
            raise invalid("event_id", f"is longer than {limits.EVENT_ID_BYTES_MAX} bytes")
        write = Write(
            self._action,
            player_id(submission.player),
            board.id,
            self._usual,
            packed_score(board, submission.score, subscores) if subscores else board.columns.pack(submission.score),
            pack_time(time_us),
            stamped,
            event_id,
            short_text(metadata, "metadata", limits.METADATA_BYTES_MAX) if metadata else b"",
            self._board_source,
            position,
            self._caller,
        )
        if self._has_rules or submission.suspect:
            sent_us = None if self._replace or self._source.startswith(IMPORTS) else min(stamp_us, self._now_us)
            write.evidence = gather(board, submission, self._now_us, sent_us, self._replace or self._only is not None)
        # Last, so that a submission that is refused for another reason takes no room.
        if segments or not self._usual:
            self._choose_ladders(write, tuple(segments[:]))
        return write

    def _turn_to(self, name: str) -> None:
        """Works out what all of a board's submissions share."""
        board, only = self._targets.known_board(name), self._only
        windows, span = board.windows, self._spans.get(name, _NO_SPAN)
        if only is not None:
            if only.period:
                period = self._targets.period(board, only)
                # A season may be seeded ahead, since it was named on purpose. A date may be a mistyped year.
                if period.window != pb.WINDOW_SEASON and period.start_us > self._now_us + limits.FUTURE_MAX_US:
                    raise invalid("only.period", f"{period.name} has not begun")
                windows, span = (period.window,), span_of(board, [period], self._now_us, self._view)
            else:
                windows = (only.window or windows[0],)
            check_window(board, windows[0])
            if only.segment:
                board.segments.check(only.segment, "segments")
            else:
                board.segments.require_global("segments")
        self._action = Action.REPLACE if self._replace else board.action
        self._has_rules = board.rules is not NO_RULES
        # A source belongs to its board, so that one created anew can take the same file again.
        self._board_source = self._source and f"{board.id}:{self._source}"
        self._board, self._board_name, self._windows = board, name, windows
        self._enter(span)

    def _enter(self, span: Span) -> None:
        self._span = self._spans[self._board.name] = span
        self._start_us, self._end_us = span.start_us, span.end_us
        # The ladders of a submission that names no segment, once one has shown that there is nothing more to do.
        self._usual: tuple[str, ...] = ()

    def _choose_ladders(self, write: Write, segments: tuple[str, ...]) -> None:
        """With every period shut it is sent all the same, with no ladders: only its home knows if it is a retry."""
        board, span, live = self._board, self._span, self._view.ladders
        if self._only is None:
            ladders = ladders_fed(board, span.open, segments)
        elif segments:
            raise invalid("segments", "cannot be given with the request's `only`")
        else:
            ladders = tuple(ladder_name(board.id, period, self._only.segment) for period in span.open)
        for ladder in ladders:
            if ladder not in live and not is_omitted(ladder):
                self._room.reserve(board, ladders, self.held)
                break
        write.ladders = ladders
        if span.missed:
            self.missed[id(write)] = span.missed
        elif not segments:
            self._usual = ladders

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
