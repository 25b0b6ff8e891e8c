"""A command that is polled is one action, and one that the store cannot record still runs."""

from types import SimpleNamespace
from uuid import uuid4

from rankband.v1 import coordinator_pb2 as api
from rankband.v1.audit_pb2 import Action
from rankband_core.cluster.audit_log import Recorder
from rankband_core.cluster.forwarding import COORDINATOR_SERVICE
from rankband_core.errors import Unreachable
from rankband_core.model import formats
from rankband_core.server.services import Service


def recorded_drain(shelve, *dones):
    replies = iter(dones)

    async def drain(_):
        return api.DrainResponse(progress={"done": next(replies)})

    context = SimpleNamespace(
        view=SimpleNamespace(require_founded=lambda: None),
        clock=SimpleNamespace(now_us=lambda: 5),
        store=SimpleNamespace(shelve=shelve),
        new_id=lambda _: uuid4().hex,
    )
    return Recorder(context).recording(Service(COORDINATOR_SERVICE, {"Drain": drain})).handlers["Drain"]


async def test_polls_add_nothing_and_a_repeat_after_the_end_is_a_new_action():
    lines, seen = {}, []

    async def shelve(_, items):
        lines.update(items)

    drain = recorded_drain(shelve, False, False, True, True)
    for _ in range(4):
        await drain(api.DrainRequest(node="a"))
        seen.append([Action.FromString(formats.decode(line, bytes)).finished for line in lines.values()])
    assert seen == [[False], [False], [True], [True, True]]


async def test_with_the_store_down_the_command_runs_and_the_log_has_it(caplog):
    async def shelve(*_):
        raise Unreachable("down")

    assert (await recorded_drain(shelve, True)(api.DrainRequest(node="a"))).progress.done
    assert """Drain {node: "a"} by 'local'""" in caplog.text
