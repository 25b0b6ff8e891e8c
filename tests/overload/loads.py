"""Kinds of load, sent by offer.go, and an account of every write in them."""

import base64
import subprocess
import tempfile
import time
from collections import Counter
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import grpc
import msgspec
from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status

from rankband import ladder, submission
from rankband.v1 import leaderboard_pb2 as api
from tests.harness.memory import resident_mb

BOARD = "flood"
PLAYERS = [f"player-{number}" for number in range(20_000)]
PATIENT_S = 30
REFUSAL = "OVERLOADED"
_OFFER = Path(__file__).parents[2] / ".cache" / "offer"
_CODES = {code.value[0]: code.name for code in grpc.StatusCode}
_SAMPLE_S = 0.2


class Kind(NamedTuple):
    name: str
    method: str
    size: int  # items in a call
    in_flight: int  # that keep the service busy
    deadline_s: float = PATIENT_S
    segments: int = 0

    @property
    def writes(self):
        return self.method.startswith("Submit")

    def players(self, number):
        """Those to whom a call adds a point."""
        start = number * self.size % len(PLAYERS)
        return PLAYERS[start : start + self.size]

    def request(self, number):
        if not self.writes:
            return api.ListEntriesRequest(ladder=ladder(BOARD), page_size=self.size, from_rank=2 + number * 7)
        segments = [f"group-{n}:{number % 10}" for n in range(self.segments)]
        items = [
            submission(BOARD, player, 1, event_id="########", segments=segments) for player in self.players(number)
        ]
        if self.method == "SubmitScore":
            return api.SubmitScoreRequest(submission=items[0], with_rank=True)
        return api.SubmitScoresRequest(submissions=items)


KINDS = {
    "batches": Kind("batches of 1,000 scores", "SubmitScores", 1000, 8),
    "singles": Kind("single scores with ranks in eight ladders", "SubmitScore", 1, 128, segments=7),
    "light": Kind("single scores with a rank in one ladder", "SubmitScore", 1, 128),
    "pages": Kind("pages of 1,000 entries", "ListEntries", 1000, 8),
    "impatient": Kind("batches whose callers wait 0.2 s", "SubmitScores", 1000, 8, 0.2),
}


class Call(msgspec.Struct, rename="pascal", dict=True):
    number: int
    code: int
    sent_s: float
    took_s: float
    status: str
    reply: bytes | None

    @cached_property
    def fate(self):
        """The service's reason, which for a batch is that of its worst item, or else gRPC's code."""
        if self.reply:
            reasons = {result.error.reason for result in api.SubmitScoresResponse.FromString(self.reply).results}
            return min(reasons - {"", "OVERLOADED"} or reasons - {""} or {"OK"})
        return _reason(self.status) if self.status else _CODES[self.code]


@cache
def _reason(details):
    return ErrorInfo.FromString(Status.FromString(base64.b64decode(details + "==")).details[0].value).reason


class Offerer:
    def __init__(self, up):
        self._up = up
        self._next = 0
        self._offered = []  # accounted for last, so that the service gets no rest between loads
        self._sure, self._unsure = Counter(), Counter()

    def offer(self, kind, seconds, *, rate=0, in_flight=0):
        """Returns the calls, and the service's memory meanwhile."""
        requests = [
            kind.request(n).SerializeToString() for n in range(len(PLAYERS) // kind.size if kind.writes else 2000)
        ]
        load = {"Port": self._up.port, "Method": f"/rankband.v1.LeaderboardService/{kind.method}", "First": self._next}
        load |= {"Rate": rate, "InFlight": in_flight, "Seconds": seconds, "Requests": requests}
        load |= {"DeadlineS": kind.deadline_s if rate else PATIENT_S, "Replies": kind.method == "SubmitScores"}
        memory_mb = []
        with tempfile.TemporaryFile() as told:
            with subprocess.Popen([_OFFER], stdin=subprocess.PIPE, stdout=told) as sender:
                sender.stdin.write(msgspec.json.encode(load))
                sender.stdin.close()
                while sender.poll() is None:
                    memory_mb.append(resident_mb(self._up))
                    time.sleep(_SAMPLE_S)
            assert not sender.returncode
            told.seek(0)
            calls = msgspec.json.Decoder(Call).decode_lines(told.read())
        self._next += len(calls)
        self._offered.append((kind, calls))
        return calls, memory_mb

    def _note(self, call, players):
        if call.reply:
            results = api.SubmitScoresResponse.FromString(call.reply).results
            for player, result in zip(players, results, strict=True):
                if result.error.reason != "OVERLOADED":
                    (self._unsure if result.HasField("error") else self._sure)[player] += 1
        elif call.fate != REFUSAL:
            (self._unsure if call.code else self._sure).update(players)

    def miscounted(self, client):
        """The players who lack an acknowledged point, or have one that was refused or never sent."""
        for kind, calls in self._offered:
            for call in calls if kind.writes else ():
                self._note(call, kind.players(call.number))
        scores = {entry.player: entry.score for entry in client.entries(BOARD)}
        return [one for one in PLAYERS if not 0 <= scores[one] - self._sure[one] <= self._unsure[one]]
