"""One checker for each promise, and one for erasure. Each yields what in a history breaks it."""

from functools import cache, cached_property, partial
from operator import gt

from tests.simulation.contest_checkers import CONTEST_CHECKERS
from tests.simulation.model import Attempt
from tests.simulation.orders import is_cut, spans
from tests.simulation.world import DAYS


class Evidence:
    def __init__(self, history):
        self.history = history
        self._events = {
            (board, player): [*events, erasure.attempt] if (erasure := history.erasures.get(player)) else events
            for (board, player), events in history.events.items()
        }
        self._spans = {key: spans(history.rules[key[0]], events) for key, events in self._events.items()}

    @cached_property
    def unexplained(self):
        """The players whose history no order explains, each with the first liberty that makes one do so."""
        found = []
        for (board, player), events in self._events.items():
            if not self._spans[board, player]:
                rules = self.history.rules[board]
                writes_and_end = [event for event in events if isinstance(event, Attempt) or event.final]
                liberties = {
                    "stale reads": lambda rules=rules, kept=writes_and_end: spans(rules, kept),
                    "repeats": lambda rules=rules, kept=events: spans(rules, kept, may_repeat=True),
                    "losses": lambda rules=rules, kept=writes_and_end: spans(rules, kept, may_lose=True),
                }
                liberty = next((name for name, explains in liberties.items() if explains()), None)
                found.append((liberty, "\n  ".join([f"{player} on {board}:", *map(str, events)])))
        return found

    def explained_only_by(self, liberty):
        return (story for needed, story in self.unexplained if needed == liberty)

    @cached_property
    def exact_readings(self):
        """Each with its board's rules, and the keys that each player may have had meanwhile (None for no key)."""
        key_spans = cache(self._key_spans)
        return [
            (
                reading,
                self.history.rules[reading.board],
                {
                    player: {key for key, start, end in own if start <= reading.ended and reading.began <= end}
                    for player, own in players.items()
                },
            )
            for reading in self.history.readings
            if reading.exact and all((players := key_spans(reading.board, reading.ladder)).values())
        ]

    def _key_spans(self, board, ladder):
        rules = self.history.rules[board]

        def key_spans(player, own):
            for records, start, end in own:
                record = (state := dict(records)).get(ladder)
                yield record and rules.key(ladder, player, record), start, end
                if is_cut(state, ladder):
                    yield None, start, end

        return {player: [*key_spans(player, own)] for (of, player), own in self._spans.items() if of == board}


def _keys_of(rules, keys, entry):
    return [key for key in keys.get(entry.player, ()) if key and key[0] == rules.order(entry.score)]


def _count(keys, wanted):
    """The least and the most keys that a band can have counted. A player with a write in flight may have 0 or 2."""
    counted = [len(own) for own in keys.values() for key in own if key and wanted(key)]
    return counted.count(1), len(counted)


def durable(evidence):
    for story in evidence.explained_only_by("losses"):
        yield f"an acknowledged write is missing for {story}"


def once(evidence):
    for story in evidence.explained_only_by("repeats"):
        yield f"a write counted twice for {story}"


def exact_scores(evidence):
    for story in evidence.explained_only_by(None):
        yield f"no order of the writes gives the scores of {story}"


def exact_ranks(evidence):
    for reading, rules, keys in evidence.exact_readings:
        # A page that is counted backward takes away keys that it read at another moment than the count.
        slack = sum(len(own) - 1 for own in keys.values()) if reading.backward else 0
        for entry in reading.entries:
            bounds = [_count(keys, partial(gt, rules.place(key))) for key in _keys_of(rules, keys, entry)]
            # An erasure in flight leaves a gap in final standings, which may then count as ahead of its own player.
            erasure = evidence.history.erasures.get(entry.player)
            own_gap = bool(erasure) and reading.ladder.period == DAYS[0] and erasure.attempt.began < reading.ended
            if not any(least - slack <= entry.rank - 1 <= most + slack + own_gap for least, most in bounds):
                yield f"{entry} has {bounds or 'no such score, nor any'} ahead, in {reading}"
        least, most = _count(keys, bool)
        if not least <= reading.total <= most + slack:
            yield f"the total is not {least} to {most}, in {reading}"


def clean_pages(evidence):
    for reading in evidence.history.readings:
        if reading.size and len({entry.player for entry in reading.entries}) < len(reading.entries):
            yield f"a player is shown twice in {reading}"
    for reading, rules, keys in evidence.exact_readings:
        shown = [_keys_of(rules, keys, entry) for entry in reading.entries]
        if not reading.size or not all(shown):
            continue
        still = sorted(key for own in keys.values() if len(own) == 1 for key in own if key)
        covered, short = still, len(shown) < reading.size
        if reading.offset is not None:
            # Each write in flight can shift the start by one.
            covered = still[reading.offset + (sum(len(own) - 1 for own in keys.values()) if reading.offset else 0) :]
        elif reading.after:
            covered = [key for key in still if key[0] > rules.order(reading.after.score)]
        elif not shown:
            continue
        else:
            covered = []
        covered = {*covered, *(key for key in still if shown and key > max(shown[0]))}
        if shown and not (short and not reading.backward):
            covered = {key for key in covered if key < min(shown[-1])}
        if missing := {key[2] for key in covered} - {entry.player for entry in reading.entries}:
            yield f"{sorted(missing)} had no write in flight, and are left out of {reading}"


def no_silent_guess(evidence):
    for story in evidence.explained_only_by("stale reads"):
        yield f"an answer marked exact was out of date for {story}"
    for reading in evidence.history.readings:
        if reading.insisted and not reading.exact:
            yield f"an exact answer was asked for, and a guess given: {reading}"


def rebuildable(evidence):
    if evidence.history.restored:
        before, after = evidence.history.restored
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                yield f"{name} was {before.get(name)}, and from the store alone is {after.get(name)}"


def erased(evidence):
    history = evidence.history
    for player, erasure in history.erasures.items():
        for reading in history.readings:
            gone_from = erasure.heard if reading.ladder.period == DAYS[0] else erasure.attempt.ended
            if reading.exact and reading.began > gone_from and any(it.player == player for it in reading.entries):
                yield f"{player} was erased, and is shown in {reading}"
        for board in history.rules:
            for event in history.events.get((board, player), ()):
                if isinstance(event, Attempt) and event.outcome == "applied" and event.began > erasure.attempt.ended:
                    yield f"{player} was erased, and an earlier event counted afterwards: {event}"
    for player, place in history.remains:
        yield f"{player} was erased, and is still in {place}"


CHECKERS = (
    durable,
    once,
    exact_scores,
    exact_ranks,
    clean_pages,
    no_silent_guess,
    rebuildable,
    erased,
    *CONTEST_CHECKERS,
)


def check(history):
    """The first finding of each checker that has one, by the checker's name."""
    evidence = Evidence(history)
    return {checker.__name__: finding for checker in CHECKERS if (finding := next(checker(evidence), None))}
