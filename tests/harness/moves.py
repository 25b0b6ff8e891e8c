"""Sees the moves of bands as etcd records them. It blocks rather than awaits, so that it can run on a thread."""

import contextlib
import itertools

import grpc
from aetcd import rpc
from msgspec import json

from rankband_core.shardmap.entries import LADDERS, Ladder


class Moves:
    def __init__(self, etcd):
        self.completed = self.cancelled = 0
        self.on_step = lambda source, target: None  # called with their names while more of a move is left
        self._etcd = etcd
        self._channel = None

    def watch(self, stop):
        """Until the event is set and `interrupt` is called. What happens while etcd is out of reach is not counted."""
        start = (self._etcd.settings().prefix + LADDERS).encode()
        create = rpc.WatchCreateRequest(key=start, range_end=start + b"\xff", prev_kv=True)
        for member in itertools.cycle(self._etcd.members):
            with member.channel() as self._channel, contextlib.suppress(grpc.RpcError, ValueError):
                if stop.wait(0.02):
                    return
                for reply in rpc.WatchStub(self._channel).Watch(iter([rpc.WatchRequest(create_request=create)])):
                    for event in reply.events:
                        if event.prev_kv.value and event.kv.value:
                            self._see(*(json.decode(kv.value, type=Ladder) for kv in (event.prev_kv, event.kv)))

    def interrupt(self):
        if self._channel:
            self._channel.close()

    def _see(self, old, new):
        if not (move := old.move):
            return
        if new.serves(move.incarnation, move.start, move.end):
            self.completed += 1
        elif not new.move:
            self.cancelled += 1
        elif new.move.start > move.start:
            self.on_step(new.bands[new.index(new.move.start)].node, move.node)
