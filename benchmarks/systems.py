"""How each kind of work is asked of each system. The peers' messages are encoded by field number."""

import base64
import hmac
import json
import os
import struct
import time
import uuid
from collections.abc import Sequence
from itertools import cycle

from benchmarks.crowd import BOARD, Crowd, Update, player
from benchmarks.deployed import NO_ACCESS, Access
from benchmarks.replay import Request, call, replay
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1.types_pb2 import Ladder


class System:
    """Rankband, or the plain service, which speaks the same API."""

    batches = True

    def __init__(self, name: str, port: int, crowd: Crowd, board: str = BOARD, access: Access = NO_ACCESS) -> None:
        self.name = name
        self.port = port
        self.scores = [0] * crowd.size  # what the board should hold
        self._crowd = crowd
        self._board = board
        self.access = access
        self._tokens = cycle(access.servers)
        self._ladder = Ladder(board=board)

    def fill(self) -> None:
        arrivals, size = self._crowd.arrivals(), 1000 if self.batches else 1
        requests = (self.submit(arrivals[at : at + size], False) for at in range(0, len(arrivals), size))
        replay(self.port, requests, 4 if self.batches else 128, seconds=3600, authority=self.access.authority)
        self.count(arrivals)

    def count(self, updates: Sequence[Update]) -> None:
        for number, gain in updates:
            self.scores[number] += gain

    def submit(self, updates: Sequence[Update], with_rank: bool) -> Request:
        request = api.SubmitScoresRequest(with_rank=with_rank)
        for number, gain in updates:
            request.submissions.add(board=self._board, player=player(number), score=gain, event_id=os.urandom(16).hex())
        if len(updates) == 1:
            return self._call(api.SubmitScoreRequest(submission=request.submissions[0], with_rank=with_rank), "write")
        return self._call(request, "write")

    def ranks(self, numbers: Sequence[int]) -> Request:
        if len(numbers) == 1:
            return self._call(api.GetRankRequest(ladder=self._ladder, player=player(numbers[0])))
        queries = [api.RankQuery(player=player(number)) for number in numbers]
        return self._call(api.GetRanksRequest(ladder=self._ladder, queries=queries))

    def estimates(self, numbers: Sequence[int]) -> Request:
        queries = [api.RankQuery(score=self.scores[number]) for number in numbers]
        return self._call(api.GetRanksRequest(ladder=self._ladder, queries=queries, precision="PRECISION_APPROXIMATE"))

    def top(self, size: int) -> Request:
        return self._call(api.ListEntriesRequest(ladder=self._ladder, page_size=size))

    def around(self, number: int, each_side: int) -> Request:
        request = api.ListAroundRequest(ladder=self._ladder, player=player(number), above=each_side, below=each_side)
        return self._call(request)

    def _call(self, message: object, label: str = "read") -> Request:
        return call(message, next(self._tokens), label)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)


def _message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(8 * number) + _varint(value)
        elif isinstance(value, float):
            encoded += _varint(8 * number + 1) + struct.pack("<d", value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(8 * number + 2) + _varint(len(data)) + data
    return encoded


class Podium(System):
    def submit(self, updates: Sequence[Update], with_rank: bool) -> Request:
        """It always gives ranks. Its batch can only set scores."""
        if len(updates) == 1:
            [(number, gain)] = updates
            return self._ask("IncrementScore", (2, player(number)), (4, _message((1, float(gain)))), label="write")
        totals = ((player(number), float(self.scores[number] + gain)) for number, gain in updates)
        members = b"".join(_message((1, _message((1, name), (2, total)))) for name, total in totals)
        return self._ask("BulkUpsertScores", (4, members), label="write")

    def ranks(self, numbers: Sequence[int]) -> Request:
        if len(numbers) == 1:
            return self._ask("GetRank", (2, player(numbers[0])), (3, "desc"))
        return self._ask("GetMembers", (2, "desc"), (4, ",".join(map(player, numbers))))

    def top(self, size: int) -> Request:
        return self._ask("GetTopMembers", (2, 1), (3, "desc"), (5, size))

    def around(self, number: int, each_side: int) -> Request:
        return self._ask("GetAroundMember", (2, player(number)), (3, "desc"), (5, 2 * each_side + 1))

    def _ask(self, method: str, *fields: tuple[int, int | str | bytes], label: str = "read") -> Request:
        return Request(f"/podium.api.v1.Podium/{method}", _message((1, BOARD), *fields), label=label)


class Nakama(System):
    """Its `access.admin` is the server's session key: each player writes their score under a session of their own."""

    batches = False

    def submit(self, updates: Sequence[Update], with_rank: bool) -> Request:
        [(number, gain)] = updates
        return self._ask("WriteLeaderboardRecord", number, (2, _message((1, gain))), label="write")

    def ranks(self, numbers: Sequence[int]) -> Request:
        return self._ask("ListLeaderboardRecords", 0, *((2, _owner(number)) for number in numbers))

    def top(self, size: int) -> Request:
        return self._ask("ListLeaderboardRecords", 0, (3, _message((1, size))))

    def around(self, number: int, each_side: int) -> Request:
        return self._ask(
            "ListLeaderboardRecordsAroundOwner", 0, (2, _message((1, 2 * each_side + 1))), (3, _owner(number))
        )

    def _ask(self, method: str, caller: int, *fields: tuple[int, str | bytes], label: str = "read") -> Request:
        claims = {"uid": _owner(caller), "usn": player(caller), "exp": int(time.time()) + 3600}
        signed = b".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "HS256", "typ": "JWT"}, claims))
        session = signed + b"." + _base64(hmac.digest(self.access.admin.encode(), signed, "sha256"))
        return Request(f"/nakama.api.Nakama/{method}", _message((1, BOARD), *fields), session.decode(), label)


def _owner(number: int) -> str:
    return str(uuid.UUID(int=number + 1))


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
