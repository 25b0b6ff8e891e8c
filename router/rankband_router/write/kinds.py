"""Works out what a request's submissions share: their board, their periods and the ladders that they feed."""

from typing import NamedTuple

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.targets import Targets, check_window
from rankband_core.cluster.topics import read_through_us
from rankband_core.errors import invalid
from rankband_core.model.boards import Board
from rankband_core.model.names import ladder_name
from rankband_core.model.segments import is_omitted
from rankband_core.model.writes import Action, WriteKind
from rankband_core.shardmap.view import ShardMap
from rankband_router.write.fan_out import LadderQuota, Span, ladders_fed, span_at, span_of

# What a submission's kind depends on, beside its time: its board's name, its segments, whether the router stamped it,
# its caller, and the partition that it was read from, if any.
KindKey = tuple[bytes, tuple[str, ...], bool, str, str]
_NO_SPAN = Span(0, 0, (), ())


class _Destination(NamedTuple):
    board: Board
    windows: tuple[pb.Window.ValueType, ...]
    action: Action
    source: str


class Kinds:
    """For one request. Give `held` back to the room once the writes have their outcomes."""

    def __init__(
        self,
        view: ShardMap,
        targets: Targets,
        room: LadderQuota,
        request: api.SubmitScoresRequest,
        now_us: int,
        backlog: bool,
    ) -> None:
        """In a `backlog`, periods shut only as topics are read."""
        self.held: dict[str, None] = {}
        self.only = request.only if request.HasField("only") else None
        self._view = view
        self._targets = targets
        self._room = room
        self._request = request
        self._now_us = now_us
        self._grace_clock_us = read_through_us(view, now_us) if backlog else now_us
        self._destinations: dict[bytes, _Destination] = {}
        self._spans: dict[bytes, Span] = {}  # the last of each board

    def board(self, name: bytes) -> Board:
        """Raises unless the board can take the request's writes."""
        board, only = self._targets.known_board(name.decode()), self.only
        windows, span = board.windows, _NO_SPAN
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
        action = Action.REPLACE if self._request.replace else board.action
        # A source belongs to its board, so that one created anew can take the same file again.
        source = self._request.source and f"{board.id}:{self._request.source}"
        self._destinations[name], self._spans[name] = _Destination(board, windows, action, source), span
        return board

    def choose(self, key: KindKey, time_us: int) -> tuple[WriteKind, Span]:
        """The kind holds for any time in the span. It takes room for new ladders, so make every other check first.

        With every period shut, a write is sent all the same, with no ladders: only its home knows if it is a retry.
        """
        name, segments, stamped, caller, partition = key
        (board, windows, action, source), span, live = self._destinations[name], self._spans[name], self._view.ladders
        if not span.start_us <= time_us < span.end_us:
            span = self._spans[name] = span_at(board, windows, time_us, self._grace_clock_us, self._view)
        if self.only is None:
            ladders = ladders_fed(board, span.open, segments)
        elif segments:
            raise invalid("segments", "cannot be given with the request's `only`")
        else:
            ladders = tuple(ladder_name(board.id, period, self.only.segment) for period in span.open)
        for ladder in ladders:
            if ladder not in live and not is_omitted(ladder):
                self._room.reserve(board, ladders, self.held)
                break
        return WriteKind(action, board.id, ladders, stamped, partition or source, caller), span

    def refusal(self, key: KindKey) -> WriteKind:
        """For a submission that cannot count. See `writes.refusal`."""
        name, _, stamped, caller, partition = key
        destination = self._destinations.get(name)
        return WriteKind(
            Action.REFUSE, "", (), stamped, partition or (destination.source if destination else ""), caller
        )
