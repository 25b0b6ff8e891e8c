"""A light, steady load on a fixed crowd, so that nothing has a reason to grow."""

import contextlib
import itertools
import random
import time
from collections import Counter

from rankband import Client, RankbandError, ladder, submission
from rankband.v1 import coordinator_pb2 as pb
from tests.harness.web import fetch

BOARD = "soak"
_PLAYERS = [f"player-{number}" for number in range(10_000)]
_TURN_S = 0.2
_BATCH = 200
_MOVE_EVERY_TURNS = 100


class Load:
    def __init__(self, up, client):
        self.writes = 0
        self.splits = 0  # that were done
        self._up = up
        self._client = client
        self._chance = random.Random(1)
        self._scores = Counter({player: self._chance.randrange(10**6) for player in _PLAYERS})
        client.create_board(BOARD, operator="add")
        client.submit_many(self._gain(player, score) for player, score in self._scores.items())
        client.set_names({player: player.title() for player in _PLAYERS})

    def run(self, stop):
        due_s = time.monotonic()
        for turn in itertools.count():
            due_s = max(due_s + _TURN_S, time.monotonic())
            if stop.wait(due_s - time.monotonic()):
                return
            self._write()
            self._read(self._chance.choice(_PLAYERS))
            if not turn % 5:
                self._come_and_go(self._chance.choice(_PLAYERS), turn)
            if not turn % _MOVE_EVERY_TURNS:
                self._move()

    def is_counted(self):
        return {entry.player: entry.score for entry in self._client.entries(BOARD)} == self._scores

    def _gain(self, player, score):
        return submission(BOARD, player, score, segments=[f"region:{player[-1]}"])

    def _write(self):
        gains = {player: self._chance.randrange(-50, 51) for player in self._chance.sample(_PLAYERS, _BATCH)}
        items = [self._gain(*gain) for gain in gains.items()]
        self._client.submit_many(items[10:])
        self._client.submit_many(items[:20], with_rank=True)  # half of these are retries
        self._scores.update(gains)
        self.writes += _BATCH

    def _read(self, player):
        client = self._client
        client.rank(BOARD, player)
        client.around(BOARD, player, details=True)
        client.top(BOARD, 20, from_rank=self._chance.randrange(1, len(_PLAYERS)))

    def _come_and_go(self, player, turn):
        """A connection and a watcher, a web page, a call that fails, and one whose caller gives up."""
        with Client(self._up.address, token="") as visitor:
            next(visitor.watch_around(BOARD, player))
            for board, timeout_s in ((f"none-{turn}", 30), (BOARD, 0.001)):
                with contextlib.suppress(RankbandError):
                    visitor.friends(board, player, _PLAYERS[:50], timeout_s=timeout_s)
        assert fetch(self._up.url, f"/v1/boards/{BOARD}/top").status == 200

    def _move(self):
        node, where = f"node-{self._chance.randint(1, 3)}", ladder(BOARD)
        with contextlib.suppress(RankbandError):
            reply = self._client.call(pb.SplitRequest(ladder=where, score=5 * 10**5, node=node), pb.SplitResponse)
            self.splits += reply.progress.done
            self._client.call(pb.UnpinRequest(ladder=where), pb.UnpinResponse)
