"""A small process that ends a node's lease as soon as the node's own process is gone, so that failover need not wait.

It waits for the end of a pipe that only the node can write to. The kernel closes that pipe when the node exits, and
not when it is frozen or cut off. A refused connection proves less, as a firewall can refuse for a node that runs on.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankband_core.shardmap.etcd import EtcdSettings

_REVOKE_TIMEOUT_S = 3.0


@contextmanager
def exit_watcher(etcd: "EtcdSettings") -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each new lease."""
    # In a session of its own, it is not ended with the node's process group.
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, 0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as child:

        def tell(lease: int) -> None:
            assert child.stdin
            with suppress(BrokenPipeError):  # The lease then runs out by itself.
                child.stdin.write(pickle.dumps((lease, pickle.dumps(etcd))))

        try:
            yield tell
        finally:
            child.kill()


def _watch() -> None:
    lease, settings = 0, b""
    with suppress(EOFError):
        while True:
            lease, settings = pickle.load(sys.stdin.buffer)
    if not lease:
        return
    # Imported only now, as they would take four times the memory while it waits.
    import asyncio

    from rankband_core.errors import Unreachable
    from rankband_core.shardmap.etcd import EtcdRegistry

    async def revoke() -> None:
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(_REVOKE_TIMEOUT_S):
                registry = await EtcdRegistry.open(pickle.loads(settings))
                await registry.revoke(lease)
                await registry.close()

    asyncio.run(revoke())


if __name__ == "__main__":
    _watch()
