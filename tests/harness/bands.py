"""Putting band boundaries where a test wants them."""

from rankband import ladder
from rankband.v1 import coordinator_pb2 as pb
from tests.harness.up import wait_for


def bands(client, board, **choice):
    return client.call(pb.ListBandsRequest(ladder=ladder(board, **choice)), pb.ListBandsResponse).bands


def split(client, board, score, node=None, **choice):
    """Moves the scores better than this one, by default to a node that holds none of the ladder."""
    if node is None:
        used = {band.node for band in bands(client, board, **choice)}
        node = min({"node-1", "node-2", "node-3"} - used, default="node-1")
    request = pb.SplitRequest(ladder=ladder(board, **choice), score=score, node=node)
    wait_for(lambda: client.call(request, pb.SplitResponse).progress.done)


def status(client):
    return client.call(pb.GetStatusRequest(), pb.GetStatusResponse)


def wait_ready(client):
    wait_for(lambda: status(client).serving)
