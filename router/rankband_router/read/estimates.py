"""Answers a whole request for the approximate ranks of scores with NumPy, as `Questions` would one by one."""

import numpy as np

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.targets import Target
from rankband_router.backends.rank_resolver import RankResolver, may_estimate
from rankband_router.codec.rows import encode_rows
from rankband_router.read.questions import newcomers_ask

# Below this, NumPy takes longer to begin than it saves.
_SCORES_MIN = 50


def estimated_rows(target: Target, scores: list[int], places: RankResolver) -> tuple[list[bytes], list[int]] | None:
    """A row of the reply for each score, and the indexes of those that must be exact instead."""
    layout = target.layout
    if len(scores) < _SCORES_MIN or layout.score_end > 8:
        return None
    if not (found := places.estimate(newcomers_ask(target, layout.pack_firsts([layout] * len(scores), scores)))):
        return None
    total = found.total + 1
    rank = {
        "entry": [{"score": scores, "rank": found.ranks}],
        "total": total,
        "top_percent": 100 * found.ranks / total,
        "estimate": [{"rank_min": found.bests, "rank_max": found.worsts, "age_s": found.age_s}],
    }
    if target.period_end_us is not None:
        rank["period_end_us"] = target.period_end_us
    rows = encode_rows(api.GetRanksResponse.DESCRIPTOR, {"ranks": [rank]}, len(scores))
    return rows, np.flatnonzero(~may_estimate(found.bests, found.age_s)).tolist()
