"""The key changes that one node has refused or not answered for, and the players whose writes wait for them."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

from rankband_core.model.names import board_of
from rankband_core.model.writes import WriteBatch
from rankband_core.peers.messages import Part
from rankband_core.shardmap.view import ShardMap
from rankband_node.state.entries import KeyStates


class LateRound:
    """Keys that are confirmed together. None is from a journal entry up to `after`."""

    def __init__(self, after: int, began_s: float) -> None:
        self.after = after
        self.began_s = began_s
        self.states: KeyStates = defaultdict(dict)
        self.size = 0
        self.players: defaultdict[str, set[bytes]] = defaultdict(set)  # by board
        self.done = asyncio.Event()

    def add(self, ladder: str, states: Mapping[bytes, bool], view: ShardMap) -> None:
        self.size += len(states)
        self.states[ladder].update(states)
        if layout := view.layout(ladder):
            self.players[board_of(ladder)].update(map(layout.player, states))

    def add_parts(self, parts: Iterable[Part], view: ShardMap) -> None:
        for part in parts:
            self.add(part.ladder, dict.fromkeys(part.present, True) | dict.fromkeys(part.absent, False), view)

    def concerns(self, writes: WriteBatch) -> bool:
        """Whether it has a key of one of these players, on the board that they write to. Some writes name no board."""
        return any(
            player in players
            for board, players in self.players.items()
            for kind, player in zip(writes.each_kind(), writes.players, strict=True)
            if kind.board in (board, "")
        )


class Backlog:
    """Its first round is being sent, and a second takes what comes meanwhile."""

    def __init__(self, first: LateRound) -> None:
        self.rounds = deque([first])
        self.silent = False  # its node has not answered the last delivery

    def open_round(self, after: int, now_s: float) -> LateRound:
        if len(self.rounds) == 1:
            self.rounds.append(LateRound(after, now_s))
        return self.rounds[1]

    def take_own(self, ladder: str, states: dict[bytes, bool]) -> dict[bytes, bool]:
        """Removes and returns the new states of the keys that it has."""
        held = [late.states[ladder].keys() for late in self.rounds if ladder in late.states]
        return {key: states.pop(key) for keys in held for key in sorted(keys & states.keys())}
