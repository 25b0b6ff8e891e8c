import asyncio
from types import SimpleNamespace

import pytest

from rankband_core.errors import Refused
from rankband_core.peers.supervision import Resnapshot
from rankband_node.admin.tasks import AdminTasks


@pytest.mark.parametrize("turns", [1, 5])
async def test_an_errand_that_arrives_as_the_life_ends_is_refused(turns):
    admin_tasks = AdminTasks(SimpleNamespace(view=None), SimpleNamespace(serving=[]), None)
    running = asyncio.create_task(admin_tasks.run())
    await admin_tasks.answer(Resnapshot(0))
    running.cancel()
    for _ in range(turns):
        await asyncio.sleep(0)
    with pytest.raises(Refused, match="stopping"):
        await admin_tasks.answer(Resnapshot(0))
