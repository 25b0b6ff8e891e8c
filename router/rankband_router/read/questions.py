"""Questions about ranks in one ladder, held as columns, and how their answers are written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import compress, repeat
from operator import add

from msgspec import Struct

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.cluster.targets import Target
from rankband_core.errors import Failure
from rankband_core.model.keys import END
from rankband_core.peers.positions import Estimate, PositionQuery
from rankband_router.backends.group_ranks import ask_ranks, labels_of
from rankband_router.backends.rank_resolver import Ranking
from rankband_router.codec.encoding import double, each_message, sized, tag, varint
from rankband_router.codec.entries import details_of, entries_of
from rankband_router.codec.fields import error_message
from rankband_router.scheduler.retry import bands_not_ready, home_not_ready

_ENTRY, _TOTAL, _TOP_PERCENT, _ESTIMATE = (
    tag(api.Rank, name) for name in ("entry", "total", "top_percent", "estimate")
)
_RANK_MIN, _RANK_MAX, _AGE = (tag(api.Estimate, name) for name in ("rank_min", "rank_max", "age_s"))
_EXACT = api.Rank(exact=True).SerializeToString()


class Question(Struct, gc=False):
    target: Target
    player: bytes  # b"" for a newcomer
    record: bytes  # if it is known; a newcomer's is a score
    answer: bytes | Failure = b""  # a `Rank`, in the wire format


class Questions:
    """All about players, or all about newcomers."""

    def __init__(self, asked: list[Question]) -> None:
        self.target = asked[0].target
        self.asked = asked
        self.players = [question.player for question in asked]
        self.records = [question.record for question in asked]  # b"" for a player who has none
        self._newcomers = not asked[0].player

    def found(self, records: list[bytes | None]) -> None:
        """Takes what the homes said. The questions that they did not answer fail, and are dropped."""
        self.records = [record for record in records if record is not None]
        if len(self.records) < len(records):
            for question, record in zip(self.asked, records, strict=True):
                if record is None:
                    question.answer = home_not_ready()
            known = [record is not None for record in records]
            self.asked, self.players = list(compress(self.asked, known)), list(compress(self.players, known))

    def ask(self) -> PositionQuery:
        if self._newcomers:  # A newcomer comes after those who have the score.
            return PositionQuery(self.target.name, self.target.places(list(map(add, self.records, repeat(END[:9])))))
        # For a player with no record, only the total is wanted.
        keys = self.target.layout.key_each(self.records, self.players)
        return ask_ranks(self.target, self.target.places(keys))

    def write(self, ranking: Ranking, stale: bool, names: Mapping[bytes, bytes] | None) -> None:
        """With display names, it writes the other details too."""
        shared = api.Rank(period_end_us=self.target.period_end_us).SerializeToString()
        exact = _EXACT if ranking.exact and (self._newcomers or not stale) else b""
        totals = [total + 1 for total in ranking.totals] if self._newcomers else ranking.totals
        totals = [
            rank if total < rank and record else total
            for total, rank, record in zip(totals, ranking.ranks, self.records, strict=True)
        ]
        ends = {total: shared + _TOTAL + varint(total) for total in set(totals)}
        entries = each_message(_ENTRY, self._entries(ranking.ranks, totals, names))
        columns = self.asked, self.records, entries, ranking.ranks, totals, ranking.estimates
        for question, record, entry, rank, total, estimate in zip(*columns, strict=True):
            if not rank:
                question.answer = bands_not_ready()
            elif not record:
                question.answer = ends[total] + (b"" if estimate else exact)
            else:
                precision = _bounds(estimate, total) if estimate else exact
                question.answer = b"".join((entry, _TOP_PERCENT, double(100 * rank / total), ends[total], precision))

    def _entries(self, ranks: list[int], totals: list[int], names: Mapping[bytes, bytes] | None) -> list[bytes]:
        """Anything, for a player who has no record."""
        layout, board, records = self.target.layout, self.target.board, self.records
        if not all(records):
            records = [record or bytes(layout.latest_end) for record in records]
        entries = entries_of(layout, records, self.players, ranks)
        if names is not None and not self._newcomers:
            entries = list(map(add, entries, map(details_of, repeat(layout), records, map(names.get, self.players))))
        for n, record in enumerate(self.records) if board.labelled else ():
            if record and ranks[n]:
                entries[n] += labels_of(pb.Entry, board, record, ranks[n], totals[n])
        return entries


def _bounds(estimate: Estimate, total: int) -> bytes:
    best, worst, age_s = estimate
    fields = _RANK_MIN, varint(best), _RANK_MAX, varint(worst if worst < total else total), _AGE, double(age_s)
    return sized(_ESTIMATE, b"".join(fields))


def by_ladder(asked: Iterable[Question]) -> tuple[list[Questions], list[Questions]]:
    """Those about players, and those about newcomers."""
    players, newcomers = defaultdict[str, list[Question]](list), defaultdict[str, list[Question]](list)
    for question in asked:
        (players if question.player else newcomers)[question.target.name].append(question)
    return list(map(Questions, players.values())), list(map(Questions, newcomers.values()))


def encoded(answer: bytes | Failure) -> bytes:
    """As a `Rank`."""
    if isinstance(answer, bytes):
        return answer
    return api.Rank(error=error_message(answer.reason, str(answer))).SerializeToString()
