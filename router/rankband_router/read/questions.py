"""Questions about ranks in one ladder, held as columns, and how their answers are written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from operator import add

from rankband.v1 import leaderboard_pb2 as api
from rankband_core.cluster.targets import Target
from rankband_core.errors import Failure
from rankband_core.model.keys import END
from rankband_core.peers.positions import PositionQuery
from rankband_router.backends.group_ranks import ask_ranks, write_labels
from rankband_router.backends.rank_resolver import Ranking
from rankband_router.codec.fields import error_message, write_details, write_estimate
from rankband_router.scheduler.retry import bands_not_ready, home_not_ready

# Where the answer goes, the ladder, a player's id, and their record if it is known.
Question = tuple[api.Rank, Target, bytes, bytes]


class Questions:
    """All about players, or all about newcomers: those have no id, and a score for a record."""

    def __init__(self, rows: list[Question]) -> None:
        answers, targets, players, records = zip(*rows, strict=True)
        self.target: Target = targets[0]
        self.answers: Sequence[api.Rank] = answers
        self.players: Sequence[bytes] = players
        self.records: Sequence[bytes] = records  # b"" for a player who has none
        self._newcomers = not players[0]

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
        if self._newcomers:  # A newcomer comes after those who have the score.
            return PositionQuery(self.target.name, self.target.places(list(map(add, self.records, repeat(END[:9])))))
        # For a player with no record, only the total is wanted.
        keys = self.target.layout.key_each(self.records, self.players)
        return ask_ranks(self.target, self.target.places(keys))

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
                    write_estimate(answer, estimate, total)
            answer.total = total
            if exact and not estimate:
                answer.exact = True
            if period_end_us is not None:
                answer.period_end_us = period_end_us
        for answer, record in zip(self.answers, self.records, strict=True) if self.target.board.labelled else ():
            if answer.HasField("entry"):
                write_labels(answer.entry, self.target.board, record, answer.entry.rank, answer.total)


def by_ladder(asked: Iterable[Question]) -> tuple[list[Questions], list[Questions]]:
    """Those about players, and those about newcomers."""
    rows: defaultdict[tuple[str, bool], list[Question]] = defaultdict(list)
    for question in asked:
        rows[question[1].name, not question[2]].append(question)
    groups: tuple[list[Questions], list[Questions]] = [], []
    for (_, newcomers), own in rows.items():
        groups[newcomers].append(Questions(own))
    return groups


def fail(answer: api.Rank, failure: Failure) -> None:
    answer.error.CopyFrom(error_message(failure.reason, str(failure)))
