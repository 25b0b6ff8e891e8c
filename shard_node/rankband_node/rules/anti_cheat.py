"""The rules that hold a score back, as pure functions. They judge the first column.

A player's *pace* is what counted in the last hour, in steps of five minutes by when it was sent. The event's own time
plays no part, so back-dating dodges nothing.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from rankband.scores import format_of, format_score
from rankband_core import limits
from rankband_core.model.boards import Board
from rankband_core.model.names import is_ladder
from rankband_core.model.writes import Action, Effect, Evidence, Write

_STEP_US = 300 * 10**6
_STEPS = 12
_ADD = Action.ADD

# The rule that a score breaks, and how.
Breach = tuple[str, str]


class Step(Struct, array_like=True, gc=False):
    submissions: int = 0
    gain: int = 0
    devices: tuple[bytes, ...] = ()
    addresses: tuple[bytes, ...] = ()


Pace = dict[int, Step]


def gain_of(board: Board, write: Write, effects: Sequence[Effect]) -> int:
    """How much a write improves on the best that the player has in the ladders that it touches. Never negative."""
    layout = board.columns
    better = 1 if layout.descending[0] else -1
    if write.action is _ADD:
        return max(better * layout.score(write.score), 0)
    effects = [effect for effect in effects if is_ladder(effect[0])]
    if befores := [before for _, before, _ in effects if before]:
        old = layout.score(min(befores))
    elif board.rules.gain_from is not None:
        old = board.rules.gain_from
    elif better > 0:
        old = 0
    else:
        return 0  # Where lower is better, there is no natural start.
    return max(better * (layout.score(min(after for _, _, after in effects if after)) - old), 0)


def score_breach(board: Board, write: Write, first: Effect, gain: int) -> Breach | None:
    """`first` is the effect on the first ladder that the write feeds."""
    rules, what = board.rules, "score"
    score = board.columns.score(write.score)
    falls = rises = True
    if write.action is _ADD:
        # A total that is out of range already, by approval or a new rule, may move back toward it.
        falls, rises = score < 0 or not first[1], score > 0 or not first[1]
        score, what = board.columns.score(first[2]), "total"
    if falls and rules.min_score is not None and score < rules.min_score:
        return "min_score", f"the {what} {_shown(board, score)} is below the minimum, {_shown(board, rules.min_score)}"
    if rises and rules.max_score is not None and score > rules.max_score:
        return "max_score", f"the {what} {_shown(board, score)} is above the maximum, {_shown(board, rules.max_score)}"
    if rules.max_gain is not None and gain > rules.max_gain:
        most = _shown(board, rules.max_gain)
        return "max_gain", f"a gain of {_shown(board, gain)} is above the most for one event, {most}"
    return None


def replay_breach(time_us: int, latest_us: int, now_us: int, retry_window_us: int) -> Breach | None:
    """A signed event is surely new if it is the player's latest, or so recent that its id would still be known."""
    if time_us > latest_us or now_us - (time_us - limits.FUTURE_MAX_US) < retry_window_us:
        return None
    return "replay", "it was signed too long ago to tell whether it has counted already"


def paced(board: Board, pace: Pace, sent_us: int, evidence: Evidence, gain: int) -> Pace | Breach:
    """The pace with this submission in it, unless that is too fast."""
    now = sent_us // _STEP_US
    old, newest = pace.get(now) or Step(), max(pace, default=now)
    # A backlog may be read beside live traffic, so the hour of each is kept.
    pace = {number: step for number, step in pace.items() if abs(number - now) < _STEPS or number > newest - _STEPS}
    for hour in _hours(pace, now):
        if breach := _hour_breach(board, hour, evidence, gain):
            return breach
    pace[now] = Step(
        old.submissions + 1,
        min(old.gain + gain, limits.SCORE_MAX),
        _with(old.devices, evidence.device),
        _with(old.addresses, evidence.address),
    )
    return pace


def _hours(pace: Pace, now: int) -> Iterator[list[Step]]:
    """The fullest hours that hold this step. There are several only if it is late."""
    for last in sorted({now, *(number for number in pace if now < number < now + _STEPS)}):
        yield [step for number, step in pace.items() if last - _STEPS < number <= last]


def _hour_breach(board: Board, hour: list[Step], evidence: Evidence, gain: int) -> Breach | None:
    rules = board.rules
    if (most := rules.max_hourly_submissions) and sum(step.submissions for step in hour) >= most:
        return "max_hourly_submissions", f"more than {most:,} submissions in an hour"
    if gain and (most := rules.max_hourly_gain) is not None and (total := gain + sum(s.gain for s in hour)) > most:
        return "max_hourly_gain", f"a gain of {_shown(board, total)} in an hour is above {_shown(board, most)}"
    for what, most, new in (
        ("devices", rules.max_hourly_devices, evidence.device),
        ("addresses", rules.max_hourly_addresses, evidence.address),
    ):
        if most and new:
            known = {one for step in hour for one in getattr(step, what)}
            if new not in known and len(known) >= most:
                return f"max_hourly_{what}", f"more {what} in an hour than {most}"
    return None


def _with(known: tuple[bytes, ...], new: bytes) -> tuple[bytes, ...]:
    return (*known, new) if new and new not in known else known


def _shown(board: Board, value: int) -> str:
    return format_score(value, board.definition.columns[0].decimals, format_of(board.definition.columns[0]))
