"""`make overload`: offers `rankband up` three times what it can take, and then callers who ask too much."""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from rankband import submission
from tests.overload import hogs
from tests.overload.loads import BOARD, KINDS, PLAYERS, REFUSAL, Offerer

_TIMES = 3
_MEASURE_S = 3
_READ_MAX_S = 0.25
# From the middle third of an overload to its last.
_DRIFT_MAX_MB = 40
_REFUSAL_MAX_S = 2.0
_DONE_SHARE_MIN = 0.25
_RECOVERING_S = 5
_RECOVERY_MAX_S = 10


def failures(up, client, kind, seconds):
    client.create_board(BOARD, operator="add")
    client.submit_many(submission(BOARD, player, 0) for player in PLAYERS)
    offerer = Offerer(up)
    calls, before_mb = offerer.offer(kind, _MEASURE_S, in_flight=kind.in_flight)
    capacity = sum(call.fate == "OK" for call in calls) / max(call.sent_s + call.took_s for call in calls)

    began_s = time.monotonic()
    calls, memory_mb = offerer.offer(kind, seconds, rate=_TIMES * capacity)
    light_from_s = time.monotonic() - began_s - seconds
    light, _ = offerer.offer(kind._replace(deadline_s=_RECOVERY_MAX_S), _RECOVERING_S, rate=capacity / 4)

    fates, ended_s = Counter(call.fate for call in calls), max(call.sent_s + call.took_s for call in calls)
    refusals_s = sorted(call.took_s for call in calls if call.fate == REFUSAL) or [0]
    refusal_s, done = refusals_s[len(refusals_s) * 99 // 100], fates["OK"] / ended_s
    during_mb = memory_mb[: round(len(memory_mb) * seconds / ended_s)]
    middle_mb, last_mb = (max(during_mb[len(during_mb) * n // 3 : len(during_mb) * (n + 1) // 3]) for n in (1, 2))
    print(f"  takes {capacity:,.0f} calls a second; offered {len(calls) / seconds:,.0f}, it did {done:,.0f}")
    print("  " + ", ".join(f"{count:,} {fate}" for fate, count in fates.most_common()))
    print(f"  refused in {statistics.median(refusals_s):.3f} s at the median, and {refusal_s:.3f} s at p99")
    print(f"  memory: {max(before_mb):.0f} MB before, {middle_mb:.0f} half way, {max(memory_mb):.0f} at most")

    slow_s = max((call.sent_s + call.took_s for call in light if call.fate != "OK" or call.took_s > 1), default=0)
    recovery_s = light_from_s + slow_s
    print(f"  a quarter of that load was served promptly {recovery_s:.1f} s after the overload ended", flush=True)

    impatient = kind.deadline_s < _REFUSAL_MAX_S
    # A connection whose caller cancels too many calls is closed.
    allowed = {"OK", REFUSAL, *["DEADLINE_EXCEEDED", "UNAVAILABLE"] * impatient}
    requirements = {
        "the generator fell behind": fates.total() > 0.9 * _TIMES * capacity * seconds,
        "nothing was refused, so the run was too short": impatient or fates[REFUSAL],
        f"calls ended as {', '.join(fates.keys() - allowed)}": fates.keys() <= allowed,
        "refusals were slow": refusal_s <= _REFUSAL_MAX_S,
        "too little was done": impatient or done >= _DONE_SHARE_MIN * capacity,
        "memory grew too far": max(memory_mb) - max(before_mb) <= hogs.GROWTH_MAX_MB,
        "memory was still growing": last_mb - middle_mb <= _DRIFT_MAX_MB,
        "it did not recover": recovery_s <= _RECOVERY_MAX_S and slow_s < _RECOVERING_S - 1,
        "scores differ from what was acknowledged": not offerer.miscounted(client),
        f"it logged trouble:\n{up.output()}": not hogs.trouble(up),
    }
    return [failure for failure, held in requirements.items() if not held]


def hog_failures(up, client, hog, seconds):
    began_s = time.monotonic()
    with hogs.watched(up, client) as (reads_s, memory_mb):
        while time.monotonic() - began_s < seconds:
            hog(up, client)
    print(f"  reads of another board: {statistics.median(reads_s):.3f} s at the median, {max(reads_s):.3f} s at most")
    print(f"  memory: {memory_mb[0]:.0f} MB before, {max(memory_mb):.0f} at most", flush=True)
    requirements = {
        "reads of another board were slow": max(reads_s) <= _READ_MAX_S,
        "memory grew too far": max(memory_mb) - memory_mb[0] <= hogs.GROWTH_MAX_MB,
        f"it logged trouble:\n{up.output()}": not hogs.trouble(up),
    }
    return [failure for failure, held in requirements.items() if not held]


parser = argparse.ArgumentParser(prog="make overload", description=__doc__)
parser.add_argument("--seconds", type=int, default=15, help="of each overload")
parser.add_argument("--only", choices=[*KINDS, *hogs.HOGS], action="append")
options = parser.parse_args()

failed = []
for name in options.only or [*KINDS, *hogs.HOGS]:
    judge, load = (failures, KINDS[name]) if name in KINDS else (hog_failures, hogs.HOGS[name])
    print(title := f"{load.name if name in KINDS else load.__doc__}:", flush=True)
    with tempfile.TemporaryDirectory(prefix="rankband-overload-") as folder, hogs.service(Path(folder)) as (up, client):
        failed += [f"Failed: {title} {failure}" for failure in judge(up, client, load, options.seconds)]
sys.exit("\n".join(failed) or print("Clean."))
