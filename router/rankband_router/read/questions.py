"""Questions about ranks in one ladder, held as columns, and how their answers are written."""

from collections.abc import Iterable, Mapping
from itertools import compress, repeat
from operator import add
from typing import Any

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.targets import Target
from rankband_core.errors import Failure
from rankband_core.model.keys import END, Layout
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.rank_resolver import Ranking
from rankband_router.codec.fields import error_message, write_details
from rankband_router.scheduler.retry import bands_not_ready, home_not_ready


class Questions:
    """All about players, or all about newcomers: those have no id, and a score for a record."""

    def __init__(self, target: Target, newcomers: bool = False) -> None:
        self.target = target
        self.answers: list[api.Rank] = []
        self.players: list[bytes] = []
        self.records: list[bytes] = []  # b"" for a player who has none
        self._newcomers = newcomers

    def found(self, records: list[bytes | None]) -> None:
        """Takes what the homes said. The questions that they did not answer fail, and are dropped."""
        self.records = [record for record in records if record is not None]
        if len(self.records) < len(records):
            for answer, record in zip(self.answers, records, strict=True):
                if record is None:
                    fail(answer, home_not_ready())
            known = [record is not None for record in records]
            self.answers, self.players = list(compress(self.answers, known)), list(compress(self.players, known))

    def ask(self) -> PositionQuery:
        key = self.target.layout.key
        if self._newcomers:
            return newcomers_ask(self.target, self.records)
        # For a player with no record, only the total is wanted.
        keys = [record and key(record, player) for record, player in zip(self.records, self.players, strict=True)]
        return PositionQuery(self.target.name, self.target.places(keys))

    def write(self, ranking: Ranking, stale: bool, names: Mapping[bytes, bytes] | None) -> None:
        """With display names, it writes the other details too."""
        layout, period_end_us = self.target.layout, self.target.period_end_us
        exact = ranking.exact and (self._newcomers or not stale)
        scores, has_subscores = layout.scores(filter(None, self.records)), layout.score_end > 8
        totals = [total + 1 for total in ranking.totals] if self._newcomers else ranking.totals
        columns = self.answers, self.players, self.records, ranking.ranks, totals, ranking.estimates
        for answer, player, record, rank, total, estimate in zip(*columns, strict=True):
            score = next(scores) if record else 0
            if not rank:
                fail(answer, bands_not_ready())
                continue
            if record:
                entry = answer.entry
                entry.score, entry.rank = score, rank
                if player:
                    entry.player = player  # It takes UTF-8 as it is.
                if has_subscores:
                    entry.subscores.extend(layout.subscores(record))
                if names is not None and player:
                    write_details(entry, layout, record, names.get(player))
                if total < rank:
                    total = rank
                answer.top_percent = 100 * rank / total
                if estimate:
                    bounds = answer.estimate
                    bounds.rank_min, rank_max, bounds.age_s = estimate
                    bounds.rank_max = rank_max if rank_max < total else total
            answer.total = total
            if exact and not estimate:
                answer.exact = True
            if period_end_us is not None:
                answer.period_end_us = period_end_us


class Asked:
    """Questions, by ladder."""

    def __init__(self) -> None:
        self.players: dict[str, Questions] = {}
        self.scores: dict[str, Questions] = {}

    def player(self, answer: api.Rank, target: Target, player: bytes) -> Questions:
        questions = self.players.get(target.name) or self.players.setdefault(target.name, Questions(target))
        questions.answers.append(answer)
        questions.players.append(player)
        return questions

    def score(self, answer: api.Rank, target: Target, score: bytes) -> None:
        questions = self.scores.get(target.name) or self.scores.setdefault(target.name, Questions(target, True))
        questions.answers.append(answer)
        questions.players.append(b"")
        questions.records.append(score)

    def alike(self, answers: list[api.Rank], target: Target, columns: dict[str, list[Any]]) -> None:
        """A whole request that asks one ladder about players alone, or about scores alone."""
        newcomers = "score" in columns
        questions = (self.scores if newcomers else self.players)[target.name] = Questions(target, newcomers)
        questions.answers, questions.players = answers, columns.get("player") or [b""] * len(answers)
        questions.records = Layout.pack_firsts(repeat(target.layout), columns.get("score", ()))


def newcomers_ask(target: Target, scores: Iterable[bytes]) -> PositionQuery:
    """A newcomer comes after those who have the score."""
    return PositionQuery(target.name, target.places(list(map(add, scores, repeat(END[:9])))))


def fail(answer: api.Rank, failure: Failure) -> None:
    answer.error.CopyFrom(error_message(failure.reason, str(failure)))
