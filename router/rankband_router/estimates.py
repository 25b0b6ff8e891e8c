"""Answers a whole request for the approximate ranks of scores with NumPy, as `Questions` would one by one."""

import numpy as np

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.targets import Target
from rankband_router.places import Places, may_estimate
from rankband_router.questions import Asked, newcomers_ask
from rankband_router.rows import encode_rows

# Below this, NumPy takes longer to begin than it saves.
_SCORES_MIN = 50


def write_estimates(
    reply: api.GetRanksResponse, target: Target, scores: list[int], places: Places, asked: Asked
) -> None:
    """Adds an answer for each score, or none at all. Those that may not be estimates are left empty, and asked."""
    layout = target.layout
    if len(scores) < _SCORES_MIN or layout.score_end > 8:
        return
    if not (found := places.estimate(newcomers_ask(target, layout.pack_each(scores)))):
        return
    total = found.total + 1
    rank = {
        "entry": {"score": scores, "rank": found.ranks},
        "total": total,
        "top_percent": 100 * found.ranks / total,
        "estimate": {"rank_min": found.bests, "rank_max": found.worsts, "age_s": found.age_s},
    }
    if target.period_end_us is not None:
        rank["period_end_us"] = target.period_end_us
    reply.MergeFromString(encode_rows(reply.DESCRIPTOR, {"ranks": rank}, len(scores)))
    for n in np.flatnonzero(~may_estimate(found.bests, found.age_s)).tolist():
        (answer := reply.ranks[n]).Clear()
        asked.score(answer, target, layout.pack(scores[n]))
