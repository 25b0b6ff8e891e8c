"""Runs the file reader without a service."""

from zoneinfo import ZoneInfo

from rankband_cli.transfer.checking import Rules
from rankband_cli.transfer.columns import Wanted
from rankband_cli.transfer.files import Dialect, FileReader

NOW_US = 1_750_000_000 * 10**6


def reader_for(
    decimals=(0,),
    zone="UTC",
    mark=None,
    order=None,
    encoding="utf-8",
    escaped=None,
    header=None,
    timed=False,
    rounding=False,
    **wanted,
):
    rules = Rules(decimals, ZoneInfo(zone), NOW_US, mark, order, "time" if timed else "number", rounding)
    return FileReader(Dialect(encoding, None, escaped, header), Wanted(len(decimals), timed=timed, **wanted), rules)


def run(reader, content, chunk_bytes=1 << 17):
    data = content.encode() if isinstance(content, str) else content
    chunks = [data[start : start + chunk_bytes] for start in range(0, len(data), chunk_bytes)]
    return [row for block in reader.rows(lambda: chunks) for row in block]


def read(content, **options):
    """Player, score, subscores, time and metadata of each row of a good file."""
    reader = reader_for(**options)
    rows = run(reader, content)
    if settled := reader.settled():
        rows = run(reader := settled, content)
    assert reader.problems.named == []
    return [row[2:7] for row in rows]


def problems(content, **options):
    reader = reader_for(**options)
    run(reader, content)
    return reader.problems.named
