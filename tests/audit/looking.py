"""What the tests of this folder look at."""

import pytest

from rankband import RankbandError


def ranks(client, board, **choice):
    return [(entry.player, entry.rank) for entry in client.entries(board, **choice)]


def final(client, board, period="S1", **options):
    return [(entry.player, entry.rank) for run in client.standings(board, period, **options) for entry in run.entries]


def close(client, board, season="S1"):
    client.close_season(board, season, skip_grace=True)


def files_with(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def reason_of(call, *args, **kwargs):
    with pytest.raises(RankbandError) as caught:
        call(*args, **kwargs)
    return caught.value.reason
