"""`rankband backup` and `rankband restore`."""

from collections.abc import AsyncGenerator, Coroutine
from contextlib import AsyncExitStack, aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json, connect
from rankband_cli.output.text import print_json, print_line
from rankband_cli.transfer.progress import progress

if TYPE_CHECKING:
    from rankband_core.cluster.backup.folder import Manifest

app = typer.Typer()

Data = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="A data folder of `rankband up`.")]
StoreUrl = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="sqlite:///PATH or cassandra://HOST/KEYSPACE.")
]


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    data: Data = None,
    store: StoreUrl = None,
    address: Address = DEFAULT_ADDRESS,
    json: Json = False,
) -> None:
    """Copy everything into a folder while the service runs.

    With --data or --store it reads the store itself, so the service may be stopped.
    It fails on damage that would keep a restored store from starting.
    """
    from rankband_core.cluster.backup import folder as backup_folder

    content = _read_store(_store_url(data, store)) if data or store else _read_service(address)
    with progress("Backing up", None, not json) as advance:
        manifest = _run(backup_folder.save(folder, content, advance))
    _report("Saved", manifest, json)


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `rankband backup` wrote.")],
    data: Data = None,
    store: StoreUrl = None,
    json: Json = False,
) -> None:
    """Load a backup into an empty store of either kind.

    If it is interrupted, run it again.
    """
    _report("Restored", _run(_restore(folder, _store_url(data, store), data, json)), json)


async def _read_service(address: str) -> AsyncGenerator[bytes, None]:
    import asyncio

    from rankband.v1.backup_pb2 import ReadBackupRequest, ReadBackupResponse

    # The blocking client: nothing else runs on this loop.
    with connect(address) as client, closing(client.stream(ReadBackupRequest(), ReadBackupResponse)) as replies:
        for reply in replies:
            yield reply.chunk
            await asyncio.sleep(0)  # where Ctrl-C takes effect


async def _read_store(url: str) -> AsyncGenerator[bytes, None]:
    from rankband_core.cluster.backup.folder import chunks
    from rankband_core.store.opening import open_store

    store = await open_store(url, create=False)
    try:
        async with aclosing(chunks(store)) as content:
            async for chunk in content:
                yield chunk
    finally:
        await store.close()


async def _restore(folder: Path, url: str, data: Path | None, quiet: bool) -> "Manifest":
    from rankband_cli.local.folder import locked
    from rankband_core.cluster.backup import folder as backup_folder
    from rankband_core.store.opening import open_store

    manifest = backup_folder.verify(folder)
    async with AsyncExitStack() as stack:
        if data:
            await stack.enter_async_context(locked(data))
        store = await open_store(url, restoring=True)
        stack.push_async_callback(store.close)
        advance = stack.enter_context(progress("Restoring", manifest.bytes, not quiet))
        await backup_folder.restore(folder, manifest, store, advance)
    return manifest


def _store_url(data: Path | None, store: str | None) -> str:
    from rankband_cli.local.folder import store_url

    if data and not store:
        return store_url(data)
    if store and not data:
        return store
    raise CommandError("give either --data DIR or --store URL.")


def _run(work: Coroutine[Any, Any, "Manifest"]) -> "Manifest":
    import asyncio

    from rankband_core import gil
    from rankband_core.errors import Damaged, Unreachable

    gil.share_promptly()
    try:
        return asyncio.run(work)
    except Damaged as error:
        raise CommandError(f"{error}.") from error
    except Unreachable as error:
        raise CommandError(f"{error}. Run this again once that is mended.") from error


def _report(done: str, manifest: "Manifest", json: bool) -> None:
    from rich.filesize import decimal

    if json:
        print_json({"began": manifest.began.isoformat(), "bytes": manifest.bytes, "sha256": manifest.sha256})
    else:
        print_line(f"{done} {decimal(manifest.bytes)}, with every write up to {manifest.began:%Y-%m-%d %H:%M:%S} UTC.")
