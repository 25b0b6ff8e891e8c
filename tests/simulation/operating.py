"""What an operator asks of the coordinator meanwhile."""

from rankband.v1 import coordinator_pb2 as api
from rankband_core.errors import Reason
from tests.simulation.cluster import NODES
from tests.simulation.workload import BOARD, SCORES

_EXCUSES = (Reason.NOT_POSSIBLE, Reason.NODE_NOT_FOUND, Reason.LIMIT_REACHED)
_NO_HARM = (api.FINDING_KIND_LIFE_ENDED, api.FINDING_KIND_UNCHECKED)


async def operate(callers, running):
    random, ladder = callers.world.random, {"board": BOARD}
    while running():
        node = random.choice(NODES)
        check = api.VerifyRequest(request_id=f"{random.random()}", repair=callers.world.chance(0.5))
        calls = random.choice(
            [
                [("Split", api.SplitRequest(ladder=ladder, score=random.choice(SCORES), node=node))],
                [("Unpin", api.UnpinRequest(ladder=ladder)), ("Rebalance", api.RebalanceRequest())],
                [("Drain", api.DrainRequest(node=node)), ("Undrain", api.UndrainRequest(node=node))],
                [("Verify", check), ("Verify", check)],
                [("GetStatus", api.GetStatusRequest()), ("ListBands", api.ListBandsRequest(ladder=ladder))],
            ]
        )
        for method, request in calls:
            reply = await callers.call(method, request, _EXCUSES)
            alarms = [finding for finding in getattr(reply, "findings", ()) if finding.kind not in _NO_HARM]
            assert not alarms, f"Verify found {alarms}"
        await callers.world.pause(1 / 0.7)
