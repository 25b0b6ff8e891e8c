"""Encodes the results of a whole run with NumPy, as `write_results` and `Standings.write` would one by one."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.boards import Board
from rankband_core.formats import Records
from rankband_router.rows import Fields, UnlessZero, encode_rows
from rankband_router.standings import Standings, shared_fields

# Below this, NumPy takes longer to begin than it saves.
_WRITES_MIN = 40


def suits(board: Board, count: int) -> bool:
    return count >= _WRITES_MIN and board.columns.score_end == 8


def result_rows(board: Board, records: Records, standings: Sequence[Standings]) -> list[bytes]:
    """Each is a `SubmitScoreResponse`, and joined they are a `SubmitScoresResponse`."""
    # A record's score and the time that it was reached.
    befores, afters = (
        np.fromiter(chain.from_iterable(columns), "S16").reshape(len(columns), -1)
        for columns in (records.befores, records.afters)
    )
    result = {
        "score": _scores(board, afters[0]),
        "changed": (befores != afters).any(0),
        "standings": list(map(_standing, standings)),
    }
    return encode_rows(api.SubmitScoresResponse.DESCRIPTOR, {"results": [result]}, afters.shape[1])


def _scores(board: Board, records: NDArray[Any]) -> NDArray[np.int64]:
    scores: NDArray[np.int64] = (records.astype("S8").view(">u8") ^ np.uint64(1 << 63)).view(np.int64)
    return ~scores if board.columns.descending[0] else scores


def _standing(found: Standings) -> Fields:
    ranks, totals = _numbers(found.ranks), _numbers(found.totals)
    return {
        "": shared_fields(found.target.board, found.target.name),
        "rank": UnlessZero(ranks, "total"),
        "previous_rank": UnlessZero(_numbers(found.previous_ranks), "total"),
        "total": totals,
        "score": _scores(found.target.board, np.fromiter(found.places, "S8", len(found.places))),
        "top_percent": 100 * ranks / totals.clip(1),
        "exact": np.frombuffer(bytes(found.exact), bool) & (ranks > 0),
    }


def _numbers(column: list[int]) -> NDArray[np.int64]:
    return np.fromiter(column, np.int64, len(column))
