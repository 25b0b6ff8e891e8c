import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from rankband import AsyncClient, BatchError, Client, RankbandError, Submission, ladder, submission, to_datetime
from rankband.v1.admin_pb2 import GetBoardRequest, GetBoardResponse
from rankband.v1.types_pb2 import OPERATOR_SET, ORDER_ASC, ORDER_DESC
from tests.harness.relay import Relay


def places(page):
    return [(entry.rank, entry.player) for entry in page.entries]


def test_both_clients_have_the_same_calls():
    assert {name for name in dir(Client) if name[0] != "_"} == {name for name in dir(AsyncClient) if name[0] != "_"}


def test_a_boards_life(client, new_board):
    definition = {"operator": "set", "order": ["asc", "desc"], "decimals": 2}
    name = new_board(**definition, grace=timedelta(hours=1))
    board = client.get_board(name)
    assert (board.operator, board.grace_s) == (OPERATOR_SET, 3600)
    assert [(column.order, column.decimals) for column in board.columns] == [(ORDER_ASC, 2), (ORDER_DESC, 2)]
    assert board in client.list_boards()

    assert client.create_board(name, **definition, exist_ok=True) == board
    for clash in (definition, {"operator": "add", "exist_ok": True}):
        with pytest.raises(RankbandError, match="BOARD_EXISTS"):
            client.create_board(name, **clash)

    updated = client.update_board(name, description="Laps")
    assert (updated.description, updated.grace_s) == ("Laps", 3600)

    client.delete_board(name)
    with pytest.raises(RankbandError) as caught:
        client.delete_board(name)
    assert (caught.value.code, caught.value.reason) == (StatusCode.NOT_FOUND, "BOARD_NOT_FOUND")
    assert name in caught.value.message


def test_a_score_keeps_its_details(client, new_board):
    board = new_board(order=["desc", "asc"])
    at = datetime(1966, 7, 30, 15, 0, 0, 1, UTC)
    client.submit(board, "bob", 5)
    result = client.submit(board, "ann", 2**63 - 1, subscores=[-4], at=at, metadata="replay-1", with_rank=True)
    assert (result.changed, result.standings[0].rank, result.standings[0].total) == (True, 1, 2)
    entry = client.rank(board, "ann").entry
    assert (entry.score, entry.subscores, entry.metadata) == (2**63 - 1, [-4], "replay-1")
    assert to_datetime(entry.time_us) == at


def test_reads(client, nine):
    first = client.top(nine, 2)
    assert places(first) == [(1, "p1"), (2, "p2")]
    assert places(client.top(nine, 2, page_token=first.next_page_token)) == [(3, "p3"), (4, "p4")]
    assert [len(page.entries) for page in client.pages(nine, 3, from_rank=2)] == [3, 3, 2]
    assert [entry.player for entry in client.entries(nine, from_rank=8)] == ["p8", "p9"]
    assert places(client.around(nine, "p5", above=0, below=1)) == [(5, "p5"), (6, "p6")]
    assert places(client.friends(nine, "p5", ["p8", "nobody", "p2"])) == [(2, "p2"), (5, "p5"), (8, "p8")]
    assert places(client.friends(nine, "p5", "p8")) == [(5, "p5"), (8, "p8")]
    assert client.rank_for_score(nine, 97).entry.rank == 4
    assert [(e.ladder.board, e.rank.entry.rank) for e in client.player_entries("p3", board=nine)] == [(nine, 3)]


def test_not_ranked_is_none(client, nine):
    assert client.delete_score(nine, "p1").deleted == 1
    assert client.rank(nine, "p1") is None
    assert client.around(nine, "p1") is None
    assert [rank and rank.entry.rank for rank in client.ranks(nine, ["p1", "p3"])] == [None, 2]
    pairs = [(nine, "p2"), (ladder(nine, window="all"), "p1")]
    assert [rank and rank.entry.rank for rank in client.ranks_across(pairs)] == [1, None]


def test_batches_may_be_larger_than_a_request(client, new_board):
    board = new_board(operator="add")
    # Without event ids of their own, and the same message many times over.
    items = [Submission(board=board, player=f"p{number}", score=1) for number in range(2_001)] * 5
    assert [result.score for result in client.submit_many(items)] == [n for n in range(1, 6) for _ in range(2_001)]
    players = [entry.player for entry in client.entries(board)]
    assert [rank.entry.rank for rank in client.ranks(board, players)] == list(range(1, 2_002))
    assert (client.submit_many([]), client.ranks(board, [])) == ([], [])


def test_a_bad_item_fails_alone(client, new_board):
    board = new_board()
    with pytest.raises(BatchError) as caught:
        client.submit_many([submission(board, "", 1), submission(board, "ann", 2), submission("nowhere", "bob", 3)])
    errors = caught.value.errors
    assert {index: error.reason for index, error in errors.items()} == {0: "INVALID_FIELD", 2: "BOARD_NOT_FOUND"}
    assert (errors[2].submission.player, errors[2].maybe_applied) == ("bob", False)
    assert [result and result.score for result in caught.value.results] == [None, 2, None]

    with pytest.raises(BatchError) as caught:
        client.ranks_across([("nowhere", "ann"), (board, "ann")])
    assert (list(caught.value.errors), caught.value.results[1].entry.rank) == ([0], 1)


def test_an_oversized_item_does_not_take_its_batch_with_it(client, new_board):
    board = new_board()
    with pytest.raises(BatchError) as caught:
        client.submit_many([submission(board, "ann", 1, metadata="x" * (21 << 20)), submission(board, "bob", 2)])
    assert (list(caught.value.errors), caught.value.results[1].score) == ([0], 2)


def test_a_sources_position_counts_once(client, new_board):
    board = new_board(operator="add")
    rows = [submission(board, "ann", 10, position=position) for position in (1, 2, 3)]
    client.submit_many(rows[:2], source=board)
    assert [result.duplicate for result in client.submit_many(rows, source=board)] == [True, True, False]
    assert client.rank(board, "ann").entry.score == 30


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda client: client.submit("b", "ann", 1.5), TypeError),
        (lambda client: client.submit("b", "ann", None), TypeError),
        (lambda client: client.submit("b", "ann", 2**63), ValueError),
        (lambda client: client.submit("b", "ann", 1, at=datetime(2025, 1, 1)), ValueError),
        (lambda client: client.delete_score("b", "ann", segmnet="eu"), TypeError),
        (lambda client: client.top("b", window="hourly"), ValueError),
        (lambda client: client.create_board("b", decimals=[1, 2]), ValueError),
        (lambda client: client.call(GetBoardRequest(), HealthCheckResponse), TypeError),
        (lambda client: Client("localhost"), ValueError),
        (lambda client: Client("http://localhost:7420"), ValueError),
    ],
)
def test_a_mistake_is_caught_before_anything_is_sent(client, mistake, error):
    with pytest.raises(error):
        mistake(client)


def test_any_method_can_be_called(client, nine):
    assert client.call(GetBoardRequest(name=nine), GetBoardResponse).board.name == nine
    replies = client.stream(HealthCheckRequest(), HealthCheckResponse)
    assert next(replies).status == HealthCheckResponse.SERVING
    replies.close()


async def test_the_asyncio_client(address, nine):
    async with AsyncClient(address) as client:
        assert (await client.submit(nine, "new", 1000, with_rank=True)).standings[0].rank == 1
        assert [entry.player async for entry in client.entries(nine)][:2] == ["new", "p1"]
        assert await client.rank(nine, "nobody") is None
        with pytest.raises(RankbandError, match="BOARD_NOT_FOUND"):
            await client.top("nowhere")
        replies = client.stream(HealthCheckRequest(), HealthCheckResponse)
        assert (await anext(replies)).status == HealthCheckResponse.SERVING
        await replies.aclose()


async def test_the_blocking_client_works_inside_a_loop(client, nine):
    assert len(list(client.entries(nine))) == 9


def test_the_environment_gives_address_and_token(address, monkeypatch):
    with Relay(address) as relay:
        monkeypatch.setenv("RANKBAND_ADDRESS", relay.address)
        monkeypatch.setenv("RANKBAND_TOKEN", "abc.def\n")
        with Client() as client:
            client.list_boards()
    assert relay.headers[0]["authorization"] == "Bearer abc.def"


def test_the_examples_in_the_docs_run(address, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/python.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)).replace("127.0.0.1:7420", address)
    monkeypatch.setenv("RANKBAND_ADDRESS", address)
    printed = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "bob is #2 of 2\n" in printed
    assert "1 player-0 334\n" in printed
    assert "1 INVALID_FIELD" in printed
