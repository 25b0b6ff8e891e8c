"""Plans what to move. Pure: a picture goes in, and a plan comes out.

Each step that evens out the nodes lowers the sum of the squares of their weights, so plans cannot go in circles.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from rankband_coordinator.balancing import weights as weights
from rankband_coordinator.balancing.cutting import CUTTABLE_KEYS, Ruler, pinned_bands, untidy
from rankband_coordinator.balancing.plans import (
    ClusterSnapshot,
    LadderLayout,
    MoveKeys,
    MoveSlots,
    Piece,
    Plan,
    Skip,
    Why,
    pin_over,
)
from rankband_coordinator.balancing.weights import GOAL, TRIGGER, Loads, Shift, Tolerance
from rankband_core.limits import EXACT_TOP
from rankband_core.model.keys import END

# A longer plan would hold up the loop while it is made, and be out of date before it is done.
WHOLES_MAX = 1_000
SHAPES_MAX = 50
_PROMISED = Tolerance(0.1, 1)
# What an empty slot weighs, so that a new cluster's are shared out evenly.
_SLOT_SIZE_MIN = 100


def plan_duties(cluster_snapshot: ClusterSnapshot) -> Plan:
    """What operators have asked for: each pinned range on its node, and nothing on the nodes that are leaving."""
    plan = Plan()
    for shape in cluster_snapshot.shapes:
        for band in shape.bands:
            if (pin := pin_over(shape.pins, band.start)) and pin.node != band.node:
                if pin.node in cluster_snapshot.takers:
                    plan.keys.append(
                        MoveKeys(shape.name, band.start, band.end, band.node, pin.node, round(band.keys), Why.PIN)
                    )
                else:
                    plan.skips.append(Skip("PIN_WAITS", f"a pin waits for {pin.node} to come back", shape.name))
    if plan.keys or not (cluster_snapshot.leavers and cluster_snapshot.takers):
        return plan
    draft = _Draft(cluster_snapshot, plan, by_load=False)
    if draft.leaving_keys > sum(cluster_snapshot.room_keys.get(node, inf) for node in cluster_snapshot.takers):
        plan.skips.append(
            Skip("NO_ROOM", f"the other nodes have no room for the keys of {', '.join(cluster_snapshot.leavers)}")
        )
        return plan
    draft.evacuate()
    loads, slots = _slot_weights(cluster_snapshot, by_load=False)
    plan.slots = _slot_steps(
        (s for node in cluster_snapshot.leavers for s in weights.deal(loads, slots[node], node)), Why.DRAIN
    )
    return plan


def plan_balance(cluster_snapshot: ClusterSnapshot, asked: bool) -> Plan:
    """Tidies ladders and evens out the nodes: by size if an operator asked, else by size and load, and less eagerly."""
    plan, tolerance = Plan(), GOAL if asked else TRIGGER
    if not cluster_snapshot.takers:
        return plan
    draft = _Draft(cluster_snapshot, plan, by_load=not asked)
    draft.tidy()
    if not tolerance.met(draft.loads):
        # Cutting large ladders comes first as it moves fewer ladders, and last as it is the finer tool.
        draft.level_shapes()
        draft.level_wholes()
        draft.level_shapes()
    draft.finish()
    if not (plan.partial or (_PROMISED if asked else TRIGGER).met(draft.loads)):
        plan.skips.append(draft.obstacle())
    loads, slots = _slot_weights(cluster_snapshot, by_load=not asked)
    if not tolerance.met(loads):
        plan.slots = _slot_steps(weights.level(loads, slots), Why.LEVEL)
    if not (plan.steps or plan.skips):
        plan.skips.append(Skip("BALANCED", "the nodes are even enough"))
    return plan


class _Draft:
    """The ladders as they would be after the steps chosen so far."""

    def __init__(self, cluster_snapshot: ClusterSnapshot, plan: Plan, by_load: bool) -> None:
        self._cluster_snapshot = cluster_snapshot
        self._plan = plan
        self._laid: dict[str, tuple[list[MoveKeys], Loads]] = {}  # by ladder: its moves, and its weight on each node
        self._rulers: dict[str, Ruler] = {}
        self._arrived: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by node: whole ladders, and weights
        keys: Loads = defaultdict(float)
        ops: Loads = defaultdict(float)
        for node, wholes in cluster_snapshot.wholes.items():
            keys[node], ops[node] = map(sum, zip((0, 0), *wholes.values(), strict=True))
        for band in (band for shape in cluster_snapshot.shapes for band in shape.bands):
            keys[band.node] += band.keys
            ops[band.node] += band.ops_per_s
        self._rate = weights.keys_per_op(sum(keys.values()), sum(ops.values())) if by_load else 0
        self.leaving_keys = sum(keys[node] for node in cluster_snapshot.leavers)
        loads = {node: keys[node] + self._rate * ops[node] for node in cluster_snapshot.takers}
        self.loads = weights.with_ballast(loads, cluster_snapshot.room_keys, self.leaving_keys)
        self._short_of_room = [node for node in loads if self.loads[node] > loads[node]]

    def evacuate(self) -> None:
        """Moves only what must go. The bands that this leaves are merged later, when nobody waits."""
        cluster_snapshot, plan = self._cluster_snapshot, self._plan
        shapes = [
            shape
            for shape in cluster_snapshot.shapes
            if any(band.node in cluster_snapshot.leavers for band in shape.bands)
        ]
        for shape in sorted(shapes, key=_size, reverse=True)[:SHAPES_MAX]:
            ruler = self._ruler(shape)
            for span in ruler.spans:
                if span.node in cluster_snapshot.leavers:
                    laid = ruler.spread([span], self.loads)
                    self.loads = ruler.added(self.loads, laid)
                    plan.keys += ruler.moves(laid, Why.DRAIN)
        shifts = (
            shift for node in cluster_snapshot.leavers for shift in weights.deal(self.loads, self._wholes(node), node)
        )
        self._shift(shifts, Why.DRAIN)
        plan.partial |= len(shapes) > SHAPES_MAX

    def tidy(self) -> None:
        for shape in self._movable():
            if why := untidy(shape, len(self.loads)):
                self._respread(shape, why)

    def level_shapes(self) -> None:
        for shape in self._movable():
            if GOAL.met(self.loads):
                return
            mean = weights.mean_of(self.loads)
            holders = self._laid[shape.name][1] if shape.name in self._laid else [band.node for band in shape.bands]
            if any(self.loads.get(node, 0) > mean for node in holders):
                self._respread(shape, Why.LEVEL)

    def level_wholes(self) -> None:
        if not GOAL.met(self.loads):
            self._shift(weights.level(self.loads, {node: self._wholes(node) for node in self.loads}), Why.LEVEL)

    def finish(self) -> None:
        self._plan.keys += [move for moves, _ in self._laid.values() for move in moves]

    def obstacle(self) -> Skip:
        """Why the fullest node stays so."""
        cluster_snapshot, node = self._cluster_snapshot, max(self.loads, key=self.loads.__getitem__)
        if self._short_of_room:
            return Skip("NO_ROOM", f"there is no room for an even share on {', '.join(self._short_of_room)}")
        parts: list[tuple[float, Skip]] = []
        gone = {name for arrived in self._arrived.values() for name in arrived}
        wholes = {name: weight for name, weight in self._wholes(node).items() if name not in gone} | self._arrived[node]
        if wholes:
            name = max(wholes, key=wholes.__getitem__)
            parts.append((wholes[name], Skip("SMALL", "it is too small to cut", name)))
        for shape in cluster_snapshot.shapes:
            pinned = pinned_bands(shape)
            held = self._weight(band for band in shape.bands[:pinned] if band.node == node)
            parts.append((held, Skip("PINNED", f"a split pins keys to {node}; unpin it to move them", shape.name)))
            held = self._weight(band for band in shape.bands[pinned:] if band.node == node)
            held = self._laid[shape.name][1].get(node, 0) if shape.name in self._laid else held
            if held <= CUTTABLE_KEYS:
                parts.append((held, Skip("TOP_RANKS", f"the first {EXACT_TOP:,} ranks stay in one band", shape.name)))
            else:
                parts.append((held, Skip("TIED", "players with one score and time cannot be parted", shape.name)))
        return max(parts)[1]

    def _movable(self) -> Iterator[LadderLayout]:
        for shape in sorted(self._cluster_snapshot.shapes, key=_size, reverse=True):
            if len(self._laid) >= SHAPES_MAX:
                self._plan.partial = True
                return
            if all(band.node in self.loads for band in shape.bands[pinned_bands(shape) :]):
                yield shape

    def _respread(self, shape: LadderLayout, why: Why) -> None:
        ruler = self._ruler(shape)
        free = ruler.spans[pinned_bands(shape) :]
        _, before = self._laid.get(shape.name) or ([], ruler.added(dict.fromkeys(self.loads, 0), free))
        others = {node: load - before.get(node, 0) for node, load in self.loads.items()}
        laid = ruler.spread(free, others)
        loads, mean = ruler.added(others, laid), weights.mean_of(self.loads)
        gain = sum(self.loads[node] ** 2 - loads[node] ** 2 for node in loads)
        if why is not Why.LEVEL or gain > 0.01 * mean * min(ruler.moved(laid) + 1, mean):
            self.loads = loads
            self._laid[shape.name] = list(ruler.moves(laid, why)), {span.node: ruler.weight(span) for span in laid}

    def _ruler(self, shape: LadderLayout) -> Ruler:
        if shape.name not in self._rulers:
            self._rulers[shape.name] = Ruler(shape, len(self.loads), self._rate)
        return self._rulers[shape.name]

    def _weight(self, bands: Iterable[Piece]) -> float:
        return sum(band.keys + self._rate * band.ops_per_s for band in bands)

    def _wholes(self, node: str) -> dict[str, float]:
        return {name: size + self._rate * ops for name, (size, ops) in self._cluster_snapshot.wholes[node].items()}

    def _shift(self, shifts: Iterable[Shift[str]], why: Why) -> None:
        moves = [
            MoveKeys(name, b"", END, source, node, self._cluster_snapshot.wholes[source][name].size, why)
            for name, source, node in islice(shifts, WHOLES_MAX)
        ]
        for move in moves:
            size, ops = self._cluster_snapshot.wholes[move.source][move.ladder]
            self._arrived[move.node][move.ladder] = size + self._rate * ops
        self._plan.keys += moves
        self._plan.partial |= len(moves) == WHOLES_MAX


def _size(shape: LadderLayout) -> float:
    return sum(band.keys for band in shape.bands)


def _slot_weights(cluster_snapshot: ClusterSnapshot, by_load: bool) -> tuple[Loads, dict[str, dict[int, float]]]:
    """The weight of each taker's slots, and of every slot."""
    every = [weight for slots in cluster_snapshot.slots.values() for weight in slots.values()]
    rate = weights.keys_per_op(*map(sum, zip((0, 0), *every, strict=True))) if by_load else 0
    by_node = {
        node: {slot: _SLOT_SIZE_MIN + size + rate * ops for slot, (size, ops) in slots.items()}
        for node, slots in cluster_snapshot.slots.items()
    }
    return {node: sum(by_node[node].values()) for node in cluster_snapshot.takers}, by_node


def _slot_steps(shifts: Iterable[Shift[int]], why: Why) -> list[MoveSlots]:
    routes: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for slot, source, node in shifts:
        routes[source, node].append(slot)
    return [MoveSlots(tuple(sorted(slots)), source, node, why) for (source, node), slots in routes.items()]
