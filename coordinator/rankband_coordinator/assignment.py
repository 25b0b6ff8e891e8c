"""Decides who takes what has no living holder, and when a loading band is full. Pure functions."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import cycle

from msgspec.structs import replace

from rankband_core.peers.messages import Report
from rankband_core.shardmap.entries import Band, Ladder, Life, Tenure


def adopt_slots(tenures: Sequence[Tenure], alive: Container[str], takers: Sequence[Life]) -> list[Tenure]:
    """Each orphan goes back to its node if that has a new life, or else to the taker with the fewest slots."""
    by_node = {life.node: life for life in takers}
    held = Counter(tenure.node for tenure in tenures if tenure.life in alive or tenure.node in by_node)
    adopted = []
    for tenure in tenures:
        if tenure.life not in alive:
            life = by_node.get(tenure.node)
            if life is None:
                life = min(takers, key=lambda taker: held[taker.node])
                held[life.node] += 1
            tenure = Tenure(tenure.epoch + 1, life.id, life.node)
        adopted.append(tenure)
    return adopted


def adopt_bands(ladders: Mapping[str, Ladder], alive: Container[str], takers: Sequence[Life]) -> dict[str, Ladder]:
    """The ladders that name an ended life, with its bands loading elsewhere. List the emptiest taker first."""
    by_node, turns = {life.node: life for life in takers}, cycle(takers)

    def adopted(band: Band) -> Band:
        if band.life in alive:
            return band
        life = by_node.get(band.node) or next(turns)
        return Band(band.start, life.id, life.node, loading=True)

    return {
        name: replace(ladder.rebanded(map(adopted, ladder.bands)), move=None)
        for name, ladder in ladders.items()
        if ladder.outlives(alive)
    }


def settled_revision(tenures: Sequence[Tenure], reports: Mapping[str, Report]) -> int:
    """The revision up to which every slot, under its current epoch, has done what the map asks. 0 if one has not."""
    revisions = []
    for slot, tenure in enumerate(tenures):
        report = reports.get(tenure.life)
        revisions.append(report.settled_revision if report and report.settled.get(slot) == tenure.epoch else 0)
    return min(revisions, default=0)


def filled(ladder: Ladder, generation: int, settled: int, reports: Mapping[str, Report]) -> bool:
    """Whether the loading bands have been cleared by their nodes, and then sent every slot's keys."""
    return settled >= generation and all(
        band.life in reports and reports[band.life].revision >= generation for band in ladder.bands if band.loading
    )


def loaded(ladder: Ladder) -> Ladder:
    return ladder.rebanded(replace(band, loading=False) for band in ladder.bands)
