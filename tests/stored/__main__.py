"""`make stored-data`: writes the kept stores of this format version again. Never for one that was released."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from rankband import Client
from tests.harness.cassandra import Cassandra
from tests.harness.up import Up, is_gone, wait_for
from tests.stored import contents, kept


def write(folder, *flags):
    with Up(folder, *contents.FLAGS, *flags) as up, Client(up.address, token="") as client:
        contents.write_early(client)
        up.restart()
        contents.write_late(client)
        children = up.descendants()
    wait_for(lambda: all(map(is_gone, children)))
    return up.data


with ExitStack() as held:
    scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="rankband-stored-")))
    kept.keep_sqlite(data := write(scratch / "sqlite"))
    kept.keep_backup(data)
    cassandra = Cassandra(scratch)
    held.callback(cassandra.kill)
    cassandra.start()
    write(scratch / "cluster", "--cluster", "--store", url := cassandra.url())
    kept.keep_cassandra(url)
print(f"Wrote {kept.CURRENT.relative_to(Path.cwd())}. Check it with: .venv/bin/pytest tests/stored")
