"""Calls that change scores. Each carries an event id or a position, so a retry cannot count twice."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Unpack

from grpc import StatusCode

from rankband.boards import BoardCalls
from rankband.caller import Attempts
from rankband.errors import NOT_SENT, OVERTAKEN, BatchError, RankbandError, from_item
from rankband.messages import Choice, Event, ladder, new_event_id, submission
from rankband.v1 import leaderboard_pb2 as pb
from rankband.v1.types_pb2 import OPERATOR_SET, Ladder

SUBMISSIONS_MAX = 10_000
_PART_BYTES_MAX = 3 << 20  # Under the 4 MiB that gRPC proxies accept by default.


class _TooCostly(Exception):
    """A request was refused whole. Only the service knows how many ladders its scores feed."""


class _Batch:
    """What is known so far of each submission, by its index."""

    def __init__(self, items: list[pb.Submission]) -> None:
        self.items = items
        self.results: list[pb.SubmitResult | None] = [None] * len(items)
        self.errors: dict[int, RankbandError] = {}

    def record(self, sent: Sequence[int], results: Sequence[pb.SubmitResult], maybe_applied: bool) -> list[int]:
        """Return the items that are worth another attempt."""
        again = []
        for index, result in zip(sent, results, strict=True):
            if result.HasField("error"):
                error = from_item(result.error)
                self.fail([index], error, maybe_applied)
                if error.retryable:
                    again.append(index)
            else:
                self.results[index] = result
                if self.errors:
                    self.errors.pop(index, None)
        return again

    def fail(self, indexes: Iterable[int], cause: RankbandError, maybe_applied: bool = False) -> None:
        for index in indexes:
            error = RankbandError(cause.code, cause.reason, cause.message)
            earlier = index in self.errors and self.errors[index].maybe_applied
            error.maybe_applied = cause.maybe_applied or earlier or (maybe_applied and cause.retryable)
            error.submission = self.items[index]
            self.errors[index] = error

    def overtaken(self, sent: Sequence[int], again: Sequence[int]) -> set[int]:
        """Those of `again` that a retry would stamp later than a score that their player submitted after them."""
        items = self.items
        last = {(items[i].board, items[i].player): i for i in sent if self.results[i] is not None}
        untimed = [i for i in again if not items[i].HasField("time_us")]
        return {i for i in untimed if last.get((items[i].board, items[i].player), i) > i}


def _parts(items: list[pb.Submission]) -> Iterator[range]:
    """Cut a batch into requests, by size too, or one huge item would get all the others refused."""
    start = size = 0
    for index, item_size in enumerate(map(pb.Submission.ByteSize, items)):
        size += item_size
        if index - start == SUBMISSIONS_MAX or (size > _PART_BYTES_MAX and index > start):
            yield range(start, index)
            start, size = index, item_size
    if items:
        yield range(start, len(items))


def _identified(item: pb.Submission) -> pb.Submission:
    copy = pb.Submission()
    copy.CopyFrom(item)
    copy.event_id = new_event_id()
    return copy


class WriteCalls(BoardCalls):
    async def submit(
        self,
        board: str,
        player: str,
        score: int,
        *,
        with_rank: bool = False,
        with_overtaken: bool = False,
        timeout_s: float | None = None,
        **event: Unpack[Event],
    ) -> pb.SubmitResult:
        """Record one score. `with_rank` adds the new and previous rank in each ladder, as `standings`."""
        item = submission(board, player, score, **event)
        request = pb.SubmitScoreRequest(submission=item, with_rank=with_rank, with_overtaken=with_overtaken)
        try:
            return (await self._call(request, pb.SubmitScoreResponse, self._attempts(timeout_s))).result
        except RankbandError as error:
            error.submission = item
            raise

    async def submit_many(
        self,
        submissions: Iterable[pb.Submission],
        *,
        with_rank: bool = False,
        with_overtaken: bool = False,
        source: str = "",
        only: Ladder | None = None,
        replace: bool = False,
        timeout_s: float | None = None,
    ) -> list[pb.SubmitResult]:
        """Record any number of scores, in order, and return a result for each. Each request has its own deadline.

        A bad item fails alone: the others are recorded, and then BatchError says which failed.
        With a `source`, each submission has a rising `position` and counts once after any delay.
        `only` feeds that one ladder of each submission's board. `replace` sets scores, whatever the operator.
        """
        batch = _Batch([item if source or item.event_id else _identified(item) for item in submissions])
        template = pb.SubmitScoresRequest(
            with_rank=with_rank, with_overtaken=with_overtaken, source=source, only=only, replace=replace
        )
        parts = deque(_parts(batch.items))
        while parts:
            part = parts.popleft()
            try:
                settled = await self._submit_part(batch, part, template, self._attempts(timeout_s))
            except _TooCostly:
                parts.extendleft([part[len(part) // 2 :], part[: len(part) // 2]])
                continue
            # Nothing may pass a score whose outcome is open, nor any failed position of a source.
            if not settled or (source and batch.errors):
                rest = range(part.stop, len(batch.items))
                batch.fail(rest, RankbandError(StatusCode.ABORTED, NOT_SENT, "an earlier item failed"))
                break
        if batch.errors:
            raise BatchError(batch.results, batch.errors)
        return batch.results  # type: ignore[return-value]  # With no errors, none is None.

    async def _submit_part(
        self, batch: _Batch, pending: Sequence[int], template: pb.SubmitScoresRequest, attempts: Attempts
    ) -> bool:
        """Return whether every item got a final answer."""
        while True:
            request = pb.SubmitScoresRequest(submissions=[batch.items[index] for index in pending])
            request.MergeFrom(template)
            address = self._address
            try:
                reply = await self._call(request, pb.SubmitScoresResponse, attempts)
            except RankbandError as error:
                if error.reason == "LIMIT_REACHED" and isinstance(pending, range) and len(pending) > 1:
                    raise _TooCostly from None
                batch.fail(pending, error)
                return not (error.retryable or error.maybe_applied)
            again = batch.record(pending, reply.results, attempts.maybe_applied)
            late = batch.overtaken(pending, again) if again else set()
            if late and not template.replace:
                late = await self._order_matters(batch, late, attempts)
            if late:
                message = "not retried, since it would have replaced a later score of the player"
                batch.fail(late, RankbandError(StatusCode.ABORTED, OVERTAKEN, message))
                again = [index for index in again if index not in late]
            if not again:
                return True
            self._leave(address)
            if not await self._back_off(attempts):
                return False
            pending = again

    async def _order_matters(self, batch: _Batch, indexes: set[int], attempts: Attempts) -> set[int]:
        """Only a `set` board's score depends on the order of arrival."""
        any_order = set()
        for name in {batch.items[index].board for index in indexes}:
            try:
                if (await self.get_board(name, timeout_s=attempts.left_s())).operator != OPERATOR_SET:
                    any_order.add(name)
            except RankbandError:
                continue  # Not knowing, report the item rather than risk a wrong score.
        return {index for index in indexes if batch.items[index].board not in any_order}

    async def delete_score(
        self,
        board: str,
        player: str,
        *,
        event_id: str | None = None,
        timeout_s: float | None = None,
        **choice: Unpack[Choice],
    ) -> pb.DeleteScoreResponse:
        """Remove a player from the chosen ladder or, with none chosen, from every open ladder of the board."""
        request = pb.DeleteScoreRequest(
            ladder=ladder(board, **choice), player=player, event_id=event_id or new_event_id()
        )
        return await self.call(request, pb.DeleteScoreResponse, timeout_s=timeout_s)
