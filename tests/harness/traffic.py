"""Writes and reads through the Python client, on threads, with every call recorded for the checkers in `history`."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from rankband import BatchError, RankbandError, submission
from tests.harness.history import (
    FAILED,
    SUCCEEDED,
    UNKNOWN,
    UNRANKED,
    WRITES_A_PLAYER,
    Call,
    History,
    Reading,
    Sighting,
    Write,
    check,
)
from tests.harness.moves import Moves
from tests.harness.sorted_list import rows_of
from tests.harness.up import wait_for

BOARD = "traffic"
# So wide that no two players tie.
SCORE_MAX = 10**15
_WRITERS = _READERS = 3
# Few enough that writers meet on one player.
_PLAYING = 40
_RECOVERY_S = 120


class Traffic:
    """Fills a board. Calls run within `running`, which may be used again and again; the history goes on."""

    def __init__(self, cluster, crowd=24_000, seed=1, timeout_s=30, pause_s=0.02):
        self.client = cluster.client()
        self.moves = Moves(cluster.etcd)
        self._random = random.Random(seed)
        self._timeout_s, self._pause_s = timeout_s, pause_s
        self._lock = threading.Lock()
        self._names = (f"player-{number}" for number in itertools.count())
        self._playing = [(next(self._names), 0, 0) for _ in range(_PLAYING)]  # with their next write, and score
        self._workers, self._errors = [], []
        self.history = History({f"still-{n}": (self._random.randrange(SCORE_MAX), 0) for n in range(crowd)})
        self.client.create_board(BOARD, operator="add", order=["desc", "desc"])
        items = (submission(BOARD, name, score, subscores=[0]) for name, (score, _) in self.history.crowd.items())
        self.client.submit_many(items)

    @contextlib.contextmanager
    def running(self, errors=False, **minimums):
        """Checks the whole history at its end. Unless `errors` are allowed, no call of its threads may fail."""
        stop, history, self._errors = threading.Event(), self.history, []
        jobs = [self.moves.watch] + [self._keep_writing] * _WRITERS + [self._keep_reading] * _READERS
        with ThreadPoolExecutor(len(jobs)) as pool:
            self._workers = [pool.submit(job, stop) for job in jobs]
            try:
                self.goes_on()
                yield self
                self.goes_on()
            finally:
                stop.set()
                self.moves.interrupt()
        for worker in self._workers:
            worker.result()
        assert errors or not self._errors, self._errors[:3]
        self.write([write for write in history.writes if write.outcome == UNKNOWN], _RECOVERY_S)
        history.final = rows_of(self.client.entries(BOARD, timeout_s=_RECOVERY_S))
        history.moves = self.moves.completed
        findings = check(history, **minimums)
        assert not findings, "\n".join(f"{name}: {finding}" for name, finding in findings.items())

    def goes_on(self, count=10):
        """Waits until so many writes and exact reads, begun from now on, have succeeded."""
        calls, now, at = self.history.calls, monotonic(), len(self.history.calls)

        def done():
            for worker in self._workers:
                assert not worker.done(), repr(worker.exception())
            kinds = [call.kind for call in calls[at:] if call.began > now and call.outcome == SUCCEEDED]
            return min(kinds.count("write"), kinds.count("exact read")) >= count

        wait_for(done, _RECOVERY_S)

    def new_writes(self, count):
        """Each takes its player to a random score, and so mostly to another band."""
        writes = []
        with self._lock:
            for seat in self._random.sample(range(_PLAYING), count):
                (player, number, score), aim = self._playing[seat], self._random.randrange(SCORE_MAX)
                writes.append(Write(player, number, aim - score, monotonic()))
                retired = number + 1 == WRITES_A_PLAYER
                self._playing[seat] = (next(self._names), 0, 0) if retired else (player, number + 1, aim)
        return writes

    def write(self, writes, timeout_s=None, first=False):
        """Sends writes, for the `first` time or again. Returns the call."""
        if first:
            self.history.writes += writes
        items = [submission(BOARD, w.player, w.gain, subscores=[w.mark], event_id=str(w.number)) for w in writes]
        began, error, errors = monotonic(), None, {}
        try:
            results = self.client.submit_many(items, with_rank=len(items) == 1, timeout_s=timeout_s or self._timeout_s)
        except BatchError as failure:
            results, error, errors = failure.results, failure, failure.errors
        ended = monotonic()
        for index, (write, result) in enumerate(zip(writes, results, strict=True)):
            if result is None:
                if first and not errors[index].maybe_applied:
                    write.outcome = FAILED
                continue
            score = (result.score, *result.subscores)
            write.outcome, write.acknowledged = SUCCEEDED, min(write.acknowledged, ended)
            write.shown = write.shown if result.duplicate else score
            self.history.sightings.append(Sighting(write.player, began, ended, score))
            for standing in result.standings:
                rows = [(standing.rank, write.player, (standing.score, *standing.subscores))]
                self.history.readings.append(Reading(began, ended, rows, standing.exact))
        return self._record("write", began, error, error and error.maybe_applied)

    def read(self, precision=None, timeout_s=None):
        """Asks for a rank or a page. Returns the call, whose kind says whether the answer was exact."""
        options = {"precision": precision, "timeout_s": timeout_s or self._timeout_s}
        page, player, began = self._random.random() < 0.3, self._random.choice(self._playing)[0], monotonic()
        try:
            if page:
                start = self._random.choice([1, self._random.randrange(1, len(self.history.crowd))])
                answer = self.client.top(BOARD, 10, from_rank=start, **options)
            else:
                answer = self.client.rank(BOARD, player, **options)
        except RankbandError as error:
            return self._record("read", began, error)
        ended = monotonic()
        if answer is None:  # The client's None has no mark, so it is held to be exact.
            self.history.sightings.append(Sighting(player, began, ended, UNRANKED))
            return self._record("unranked", began)
        rows = rows_of(answer.entries if page else [answer.entry])
        self.history.readings.append(Reading(began, ended, rows, answer.exact, precision == "exact", page))
        if answer.exact:
            seen = [(name, score) for _, name, score in rows if name not in self.history.crowd]
            self.history.sightings += [Sighting(name, began, ended, score, not page) for name, score in seen]
        return self._record("exact read" if answer.exact else "marked read", began)

    def _record(self, kind, began, error=None, unknown=False):
        call = Call(kind, began, UNKNOWN if unknown else FAILED if error else SUCCEEDED, error)
        self.history.calls.append(call)
        return call

    def _keep_writing(self, stop):
        """As a game server would: what may have counted is sent again. Now and then, so is what has."""
        writes = []
        while not stop.wait(self._pause_s):
            again = [write for write in writes if write.outcome == UNKNOWN]
            if not again and self._random.random() < 0.1:
                again = [write for write in writes if write.outcome == SUCCEEDED]
            writes = again or self.new_writes(self._random.choice([1, 1, 8]))
            self._note(self.write(writes, first=not again))

    def _keep_reading(self, stop):
        while not stop.wait(self._pause_s):
            self._note(self.read(self._random.choice([None, None, "exact"])))

    def _note(self, call):
        if call.error:
            self._errors.append(call)
