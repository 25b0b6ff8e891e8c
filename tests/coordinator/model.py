"""A cluster as plain lists, for the planner to plan on. It has real entries and histograms, and no I/O."""

from bisect import bisect_left
from collections import Counter

from rankband_coordinator.balancing.cutting import CUTTABLE_KEYS
from rankband_coordinator.balancing.planner import plan_balance, plan_duties
from rankband_coordinator.balancing.plans import ClusterSnapshot, LadderLayout, Piece, Weight
from rankband_core.cluster.histograms import Histogram, sample_offsets
from rankband_core.model.keys import SLOTS, Layout
from rankband_core.peers.messages import Samples
from rankband_core.shardmap.entries import Band, Ladder

LAYOUT = Layout([False])


class Keys:
    """The sorted keys of a ladder, made when asked for. Those in the range `tied` share a score and a time."""

    def __init__(self, count, tied=range(0)):
        self.count, self.tied = count, tied
        prefixes = b"".join(self[offset][:16] for offset in sample_offsets(count).tolist())
        self.histogram = Histogram(Samples("", count, prefixes))

    def __len__(self):
        return self.count

    def __getitem__(self, offset):
        return LAYOUT.pack(self.tied.start if offset in self.tied else offset) + bytes(8) + b"p%09d" % offset

    def within(self, start, end):
        return range(bisect_left(self, start), bisect_left(self, end))

    def cuts(self, start, end, shares):
        return [(LAYOUT.cut_after(prefix), share) for prefix, share in self.histogram.edges(start, end, shares)]


class Model:
    def __init__(self, nodes):
        self.nodes = [f"n{number}" for number in range(nodes)]
        self.leavers = []
        self.room_keys = {}
        self.keys, self.ladders = {}, {}
        self.busy = {}  # by ladder: a range of offsets, and the operations each second that are spread over it
        self.slots = [self.nodes[slot % nodes] for slot in range(SLOTS)]
        self.moved = 0

    def add(self, count, node="n0", **shape):
        name = f"l{len(self.ladders)}"
        self.keys[name], self.ladders[name] = Keys(count, **shape), Ladder((Band(b"", node, node),))
        return name

    def bands(self, name):
        hot, ops = self.busy.get(name, (range(1), 0))
        pieces = []
        for band, end in self.ladders[name].spans():
            held = self.keys[name].within(band.start, end)
            shared = range(max(held.start, hot.start), min(held.stop, hot.stop))
            pieces.append(Piece(band.start, end, band.node, len(held), ops * len(shared) / len(hot)))
        return pieces

    def sizes(self):
        sizes = Counter(dict.fromkeys(self.nodes, 0))
        for name in self.ladders:
            for band in self.bands(name):
                sizes[band.node] += band.keys
        return sizes

    def excess(self):
        sizes = self.sizes()
        return max(sizes.values()) / (sizes.total() / (len(self.nodes) - len(self.leavers))) - 1

    def cluster_snapshot(self):
        cluster_snapshot = ClusterSnapshot(
            [node for node in self.nodes if node not in self.leavers],
            self.leavers,
            {node: {} for node in self.nodes},
            [],
            {node: {n: Weight(50, 0) for n, home in enumerate(self.slots) if home == node} for node in self.nodes},
            {node: room - self.sizes()[node] for node, room in self.room_keys.items()},
        )
        for name, ladder in self.ladders.items():
            bands = self.bands(name)
            if len(bands) > 1 or bands[0].keys >= CUTTABLE_KEYS:
                cluster_snapshot.shapes.append(LadderLayout(name, bands, ladder.pins, self.keys[name].cuts))
            else:
                cluster_snapshot.wholes[bands[0].node][name] = Weight(bands[0].keys, bands[0].ops_per_s)
        return cluster_snapshot

    def apply(self, plan):
        for step in plan.keys:
            ladder = self.ladders[step.ladder]
            assert ladder.serves(step.source, step.start, step.end)
            assert step.start < step.end and len(step.start) <= 17, "a cut holds no player id"
            self.ladders[step.ladder] = ladder.given(step.start, step.end, step.node, step.node)
            self.moved += len(self.keys[step.ladder].within(step.start, step.end))
        for step in plan.slots:
            for slot in step.slots:
                assert self.slots[slot] == step.source
                self.slots[slot] = step.node

    def settle(self, asked=True, rounds=6):
        """Plans and applies until there is nothing to do. Returns the reasons that the last plans gave."""
        for _ in range(rounds):
            duties = plan_duties(self.cluster_snapshot())
            plan = duties if duties.steps else plan_balance(self.cluster_snapshot(), asked)
            if not plan.steps:
                return {skip.reason for skip in duties.skips + plan.skips}
            self.apply(plan)
        raise AssertionError("the plans never end")
