import csv
import io
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rankband import submission
from rankband_core import limits
from tests.harness.up import RANKBAND, clean_environment

IDS = ["星野", "fox🦊", "a:b {c}", "Kit", "kit", "Vale, Jo", "007", "=1+1", "'tis", "'007", " a ", "a\r\nb", "\r", '"']


def everything(client, board):
    return list(client.entries(board, details=True))


def test_the_format(command, client, new_board):
    board = new_board(order=["asc", "desc"], decimals=[2, 0])
    client.submit(board, "ann", -5, subscores=[2**63 - 1], at=1_749_565_800_000_001, metadata='{"a": 1}')
    client.submit(board, "007", 12_980, subscores=[0], at=-1, metadata="=A1")
    assert command("export", board).out == (
        "rank,player,score,subscore_1,time,metadata\n"
        '1,ann,-0.05,9223372036854775807,2025-06-10T14:30:00.000001Z,"{""a"": 1}"\n'
        "2,'007,129.80,0,1969-12-31T23:59:59.999999Z,'=A1\n"
    )


def test_an_empty_or_missing_board(command, saved, new_board, board_name):
    empty = command("export", new_board(), "--bom").out
    assert empty == "\ufeffrank,player,score,time,metadata\n"
    assert "Imported 0 rows" in command("import", new_board(), saved(empty)).out
    assert command("export", board_name)[:2] == (1, "")


def test_awkward_ids_come_back_unchanged_in_the_same_tie_order(command, client, saved, new_board, standings):
    first, second = new_board(), new_board()
    client.submit_many(submission(first, player, 50) for player in IDS)
    text = command("export", first).out
    cells = [row["player"] for row in csv.DictReader(io.StringIO(text, newline=""))]
    assert cells[:10] == [*IDS[:6], "'007", "'=1+1", "''tis", "''007"]
    assert command("import", second, saved(text)).status == 0
    assert standings(second) == [(player, 50) for player in IDS]


TEXT = st.sampled_from([*IDS, "Total"]) | st.text(
    st.sampled_from("' \t\n\",;=-01e\x00") | st.characters(codec="utf-8"), max_size=9
)
SCORE = st.sampled_from([0, 1000, 1234]) | st.integers(limits.SCORE_MIN, limits.SCORE_MAX)
TIME = st.just(0) | st.integers(limits.TIME_MIN_US, 1_700_000_000 * 10**6)


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(
    entries=st.dictionaries(TEXT.filter(bool), st.tuples(st.tuples(*[SCORE] * 4), TIME, TEXT), min_size=1, max_size=20),
    decimals=st.lists(st.sampled_from([0, 2, 3, 18]), min_size=1, max_size=4),
    operator=st.sampled_from(["best", "set", "add"]),
    ties=st.sampled_from(["first", "shared"]),
)
def test_any_board_comes_back_unchanged(command, client, saved, new_board, entries, decimals, operator, ties):
    orders = ["desc", "asc", "asc", "desc"][: len(decimals)]
    first, second = (new_board(operator=operator, ties=ties, order=orders, decimals=decimals) for _ in range(2))
    client.submit_many(
        submission(first, player, scores[0], subscores=scores[1 : len(decimals)], at=at, metadata=metadata)
        for player, (scores, at, metadata) in entries.items()
    )
    done = command("import", second, saved(command("export", first).out))
    assert (done.status, done.err) == (0, "")
    assert everything(client, second) == everything(client, first)


def test_an_export_under_writes_has_every_player_once_with_ranks_from_one(command, client, new_board):
    board, players, stop = new_board(operator="set"), [f"p{number}" for number in range(12_000)], threading.Event()
    client.submit_many(submission(board, player, number) for number, player in enumerate(players))

    def keep_writing(chance):
        while not stop.is_set():
            client.submit_many(submission(board, one, chance.randrange(12_000)) for one in chance.sample(players, 500))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing, random.Random(1))
        try:
            rows = list(csv.DictReader(io.StringIO(command("export", board).out)))
        finally:
            stop.set()
    writing.result()
    assert sorted(row["player"] for row in rows) == sorted(players)
    assert [int(row["rank"]) for row in rows] == list(range(1, len(players) + 1))
    assert all(int(one["score"]) >= int(other["score"]) for one, other in pairwise(rows))


def test_a_closed_pipe_ends_it_quietly(client, address, new_board):
    board = new_board()
    client.submit_many(submission(board, f"p{number}", number, metadata="m" * 100) for number in range(4_500))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*RANKBAND, "export", board, "--address", address], env=clean_environment(), **pipes
    ) as child:
        assert child.stdout.readline().startswith(b"rank,player,score")
        child.stdout.close()
        assert child.stderr.read() == b""
