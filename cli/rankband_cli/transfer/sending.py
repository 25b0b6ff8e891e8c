"""Sends spooled rows, one request at a time in each lane."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from grpc import StatusCode

from rankband import Client, Ladder, SubmitResult
from rankband.caller import Attempts
from rankband.errors import from_item
from rankband.v1.leaderboard_pb2 import SubmitScoresRequest, SubmitScoresResponse
from rankband_cli.transfer.problems import Problems, shown
from rankband_cli.transfer.spool import LANES, Row, Spool
from rankband_cli.transfer.ties import stepped

# For one request with its retries: long enough to sit out a failover or a restart.
PATIENCE_S = 120.0
# Final answers about a row. Any other stops the import, since nothing may pass a position that is still open.
_ROW_FAULTS = (StatusCode.INVALID_ARGUMENT, StatusCode.OUT_OF_RANGE, StatusCode.FAILED_PRECONDITION)
_segment_of = itemgetter(7)


@dataclass(frozen=True)
class Target:
    board: str
    only: Ladder | None
    began_us: int
    # Makes each row count once. None sets totals instead, which is safe to repeat.
    import_id: str | None
    # Microseconds to add to each row's own time.
    step: int = 0


@dataclass
class Tally:
    """What became of the rows. Each is imported, a duplicate, held or refused; a late one is imported too."""

    imported: int = 0
    changed: int = 0
    duplicates: int = 0
    refused: Problems = field(default_factory=Problems)
    held: Problems = field(default_factory=Problems)
    late: Problems = field(default_factory=Problems)

    @property
    def settled(self) -> int:
        return self.imported + self.duplicates + self.refused.count + self.held.count

    def record(self, rows: Sequence[Row], results: Sequence[SubmitResult]) -> None:
        for row, result in zip(rows, results, strict=True):
            if result.HasField("held"):
                self.held.add(row[1], f"{shown(row[2])} is held: {result.held.reason}")
            elif result.duplicate:
                self.duplicates += 1
            elif result.HasField("error"):
                error = from_item(result.error)
                if error.code not in _ROW_FAULTS:
                    raise error
                self.refused.add(row[1], f"{shown(row[2])} was refused: {error.message}")
            else:
                self.imported += 1
                self.changed += result.changed
                if result.missed_periods:
                    self.late.add(row[1], f"{shown(row[2])} missed the closed {', '.join(result.missed_periods)}")


def send(client: Client, spool: Spool, target: Target, tally: Tally, advance: Callable[[int], None]) -> None:
    """The threads only wait for replies. After a failure they end when the caller closes the client."""
    lanes = [_requests(target, lane, batches) for lane, batches in enumerate(spool.lanes())]
    # Each lane's next request is built while the service works on its last.
    ready: dict[int, tuple[SubmitScoresRequest, list[Row]] | None] = {}
    in_flight: dict[Future[list[SubmitResult]], tuple[int, list[Row]]] = {}
    pool = ThreadPoolExecutor(LANES)

    def start(lane: int) -> None:
        if built := ready.pop(lane) if lane in ready else next(lanes[lane], None):
            in_flight[pool.submit(_deliver, client, built[0])] = lane, built[1]

    try:
        for lane in range(LANES):
            start(lane)
        while in_flight:
            ready |= {lane: next(lanes[lane], None) for lane in range(LANES) if lane not in ready}
            for done in wait(in_flight, return_when=FIRST_COMPLETED).done:
                lane, rows = in_flight.pop(done)
                tally.record(rows, done.result())
                start(lane)
                advance(len(rows))
    finally:
        pool.shutdown(wait=False)


def _requests(
    target: Target, lane: int, batches: Iterable[list[Row]]
) -> Iterator[tuple[SubmitScoresRequest, list[Row]]]:
    """`only` names one segment for a whole request. Without it, rows for any number of segments travel together."""
    for batch in batches:
        runs = [list(run) for _, run in groupby(batch, _segment_of)] if target.only else [batch]
        for rows in runs:
            yield _request(target, lane, rows), rows


def _request(target: Target, lane: int, rows: list[Row]) -> SubmitScoresRequest:
    board, only, began_us, once = target.board, target.only, target.began_us, target.import_id is not None
    request = SubmitScoresRequest(only=only, source=f"{target.import_id}/{lane}" if once else "", replace=not once)
    if only and (segment := _segment_of(rows[0])):
        request.only.segment = segment
    add, step = request.submissions.add, target.step
    # Setting fields one by one is a quarter faster than passing them as keywords.
    for position, _, player, score, subscores, time_us, metadata, segment in rows:
        item = add()
        item.board = board
        item.player = player
        item.score = score
        item.time_us = began_us + position if time_us is None else stepped(time_us, step) if step else time_us
        if once:
            item.position = position
        if subscores:
            item.subscores.extend(subscores)
        if metadata:
            item.metadata = metadata
        if segment and not only:
            item.segments.append(segment)
    return request


def _deliver(client: Client, request: SubmitScoresRequest) -> list[SubmitResult]:
    """Sends again only what was unavailable, so that the first answer about each other row is the one reported."""
    attempts = Attempts(PATIENCE_S)
    unavailable = StatusCode.UNAVAILABLE.value[0]
    results = list(client.call(request, SubmitScoresResponse, timeout_s=attempts.left_s()).results)
    items = request.submissions
    while again := [
        i for i, result in enumerate(results) if result.HasField("error") and result.error.code == unavailable
    ]:
        delay_s = attempts.next_delay_s()
        if delay_s is None:
            break
        time.sleep(delay_s)
        retry = SubmitScoresRequest()
        retry.CopyFrom(request)
        del retry.submissions[:]
        retry.submissions.extend(items[index] for index in again)
        reply = client.call(retry, SubmitScoresResponse, timeout_s=attempts.left_s())
        for index, result in zip(again, reply.results, strict=True):
            results[index] = result
    return results
