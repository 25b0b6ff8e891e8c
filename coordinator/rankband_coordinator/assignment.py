"""Decides who takes what has no living holder, and when a loading band is full. Pure functions."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import cycle

from msgspec.structs import replace

from rankband_core.peers.supervision import Report
from rankband_core.shardmap.entries import Assignment, Band, Incarnation, Ladder


def adopt_slots(
    assignments: Sequence[Assignment], alive: Container[str], takers: Sequence[Incarnation]
) -> list[Assignment]:
    """Each orphan goes back to its node if that has a new incarnation, or else to the taker with the fewest slots."""
    by_node = {incarnation.node: incarnation for incarnation in takers}
    held = Counter(
        assignment.node for assignment in assignments if assignment.incarnation in alive or assignment.node in by_node
    )
    adopted = []
    for assignment in assignments:
        if assignment.incarnation not in alive:
            incarnation = by_node.get(assignment.node)
            if incarnation is None:
                incarnation = min(takers, key=lambda taker: held[taker.node])
                held[incarnation.node] += 1
            assignment = Assignment(assignment.epoch + 1, incarnation.id, incarnation.node)
        adopted.append(assignment)
    return adopted


def adopt_bands(
    ladders: Mapping[str, Ladder], alive: Container[str], takers: Sequence[Incarnation]
) -> dict[str, Ladder]:
    """The ladders that name an ended incarnation, with its bands loading elsewhere. List the emptiest taker first."""
    by_node, turns = {incarnation.node: incarnation for incarnation in takers}, cycle(takers)

    def adopted(band: Band) -> Band:
        if band.incarnation in alive:
            return band
        incarnation = by_node.get(band.node) or next(turns)
        return Band(band.start, incarnation.id, incarnation.node, loading=True)

    return {
        name: replace(ladder.rebanded(map(adopted, ladder.bands)), move=None)
        for name, ladder in ladders.items()
        if ladder.outlives(alive)
    }


def damaged_slots(assignments: Sequence[Assignment], reports: Mapping[str, Report]) -> list[int]:
    """Those that their homes cannot load."""
    return [
        slot
        for slot, assignment in enumerate(assignments)
        if (report := reports.get(assignment.incarnation)) and report.damaged.get(slot) == assignment.epoch
    ]


def settled_revision(assignments: Sequence[Assignment], reports: Mapping[str, Report], but: Container[int] = ()) -> int:
    """The revision up to which every slot, under its current epoch, has done what the map asks. 0 if one has not."""
    revisions = []
    for slot, assignment in enumerate(assignments):
        if slot not in but:
            report = reports.get(assignment.incarnation)
            revisions.append(report.settled_revision if report and report.settled.get(slot) == assignment.epoch else 0)
    return min(revisions, default=max([report.revision for report in reports.values()], default=0) if but else 0)


def filled(ladder: Ladder, generation: int, settled: int, reports: Mapping[str, Report]) -> bool:
    """Whether the loading bands have been cleared by their nodes, and then sent every slot's keys."""
    return settled >= generation and all(
        band.incarnation in reports and reports[band.incarnation].revision >= generation
        for band in ladder.bands
        if band.loading
    )


def loaded(ladder: Ladder, damaged: Sequence[int]) -> Ladder:
    """Live, and marked if it has gone without the keys of damaged slots."""
    lacking = tuple(sorted({*ladder.lacking, *damaged}))
    return replace(ladder.rebanded(replace(band, loading=False) for band in ladder.bands), lacking=lacking)


def reloading(ladder: Ladder) -> Ladder:
    return replace(ladder.rebanded(replace(band, loading=True) for band in ladder.bands), move=None, lacking=())
