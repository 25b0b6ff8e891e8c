import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankband import AsyncClient, BatchError, Client, RankbandError, submission
from tests.harness.proxy import Proxy
from tests.harness.relay import Relay
from tests.harness.up import wait_for


def score(client, board, player):
    rank = client.rank(board, player)
    return rank and rank.entry.score


def with_reply_lost(proxy, call, done):
    """Let the service carry out the call, then break the link before its reply gets back."""
    proxy.hold(requests=False)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(call)
        wait_for(done)
        proxy.cut()
        proxy.restore()
        return outcome.result()


@pytest.fixture
def relay(address):
    with Relay(address) as relay:
        yield relay


@pytest.fixture
def relayed(relay):
    with Client(relay.address) as client:
        yield client


def test_a_score_whose_reply_is_lost_counts_once(client, new_board, proxy, proxied):
    board = new_board(operator="add")
    result = with_reply_lost(proxy, lambda: proxied.submit(board, "ann", 10), lambda: score(client, board, "ann"))
    assert (result.score, result.duplicate, score(client, board, "ann")) == (10, True, 10)


def test_a_batch_whose_reply_is_lost_counts_once(client, new_board, proxy, proxied):
    board = new_board(operator="add")
    items = [submission(board, f"p{number % 20}", 1) for number in range(100)]
    with_reply_lost(proxy, lambda: proxied.submit_many(items), lambda: client.top(board).total == 20)
    assert [entry.score for entry in client.entries(board)] == [5] * 20


def test_a_repeated_deletion_spares_a_score_that_came_in_between(client, new_board, proxy, proxied):
    board = new_board()
    client.submit(board, "ann", 90)
    with_reply_lost(
        proxy,
        lambda: proxied.delete_score(board, "ann"),
        lambda: client.rank(board, "ann") is None and client.submit(board, "ann", 10),
    )
    assert score(client, board, "ann") == 10


def test_creating_and_deleting_a_board_survive_a_lost_reply(client, proxy, proxied):
    def exists():
        return "lost-reply" in [board.name for board in client.list_boards()]

    assert with_reply_lost(proxy, lambda: proxied.create_board("lost-reply"), exists).name == "lost-reply"
    with_reply_lost(proxy, lambda: proxied.delete_board("lost-reply"), lambda: not exists())


async def test_asyncio_calls_whose_replies_are_lost_count_once(client, new_board, proxy):
    board = new_board(operator="add")
    async with AsyncClient(proxy.address) as proxied:
        await proxied.get_board(board)
        proxy.hold(requests=False)
        calls = asyncio.gather(*(proxied.submit(board, "ann", 1) for _ in range(20)))
        await asyncio.to_thread(wait_for, lambda: score(client, board, "ann"))
        proxy.cut()
        proxy.restore()
        assert any(result.duplicate for result in await calls)
    assert score(client, board, "ann") == 20


def test_a_score_that_timed_out_can_be_sent_again_safely(client, new_board, proxy, proxied):
    board = new_board(operator="add")
    proxy.slow(0.3)
    with pytest.raises(RankbandError, match="DEADLINE_EXCEEDED") as caught:
        proxied.submit(board, "ann", 10, timeout_s=0.2)
    assert caught.value.maybe_applied
    client.submit_many([caught.value.submission] * 2)
    assert score(client, board, "ann") == 10


@pytest.mark.parametrize("fault", [Proxy.refuse, Proxy.hold], ids=["killed", "frozen"])
def test_another_router_takes_over(address, new_board, proxy, fault, monkeypatch):
    board = new_board(operator="add")
    monkeypatch.setattr("random.choice", lambda addresses: addresses[0])
    with Client([proxy.address, address]) as client:
        client.submit(board, "ann", 1)
        fault(proxy)
        assert client.submit(board, "ann", 1).score == 2


def test_a_service_that_is_not_running_fails_without_waiting_if_asked(proxy):
    proxy.refuse()
    with (
        Client(proxy.address, wait_for_service=False, timeout_s=3600) as client,
        pytest.raises(RankbandError, match=f"UNREACHABLE.*{proxy.address}") as caught,
    ):
        client.submit("any", "ann", 1)
    assert not caught.value.maybe_applied


def test_a_service_that_was_reached_is_waited_for(new_board, proxy):
    board = new_board()
    with Client(proxy.address, wait_for_service=False) as client, ThreadPoolExecutor() as pool:
        client.get_board(board)
        proxy.refuse()
        outcome = pool.submit(client.submit, board, "ann", 1)
        with pytest.raises(TimeoutError):
            outcome.result(0.3)
        proxy.restore()
        assert outcome.result().score == 1


def test_only_unavailable_items_are_sent_again(new_board, relay, relayed):
    board = new_board(operator="add")
    relay.away = lambda item: item.player == "bob" and len(relay.batches) < 3
    with pytest.raises(BatchError) as caught:
        relayed.submit_many(submission(board, player, 1) for player in ["bob", "ann", "", "bob"])
    assert [result and result.score for result in caught.value.results] == [1, 1, None, 2]
    assert [len(batch) for batch in relay.batches] == [4, 2, 2]

    relay.batches.clear()
    assert [rank.entry.rank for rank in relayed.ranks(board, ["ann", "bob"])] == [2, 1]
    assert [len(batch) for batch in relay.batches] == [2, 1, 1]


def test_a_retry_never_puts_an_older_score_on_top(client, new_board, relay, relayed):
    latest, total = new_board(operator="set"), new_board(operator="add")
    relay.away = lambda item: item.score == 1 and len(relay.batches) == 1
    with pytest.raises(BatchError) as caught:
        relayed.submit_many(submission(board, "ann", points) for board in (latest, total) for points in (1, 2))
    assert {index: error.reason for index, error in caught.value.errors.items()} == {0: "OVERTAKEN"}
    assert (score(client, latest, "ann"), score(client, total, "ann")) == (2, 3)


def test_nothing_passes_an_unresolved_item(client, new_board, relay, relayed, monkeypatch):
    monkeypatch.setattr("rankband.writes.SUBMISSIONS_MAX", 1)
    board = new_board(operator="set")
    relay.away = lambda item: item.score == 1
    with pytest.raises(BatchError) as caught:
        relayed.submit_many([submission(board, "ann", 1), submission(board, "ann", 2)], timeout_s=0.3)
    assert (list(caught.value.errors), caught.value.errors[1].reason) == ([0, 1], "NOT_SENT")
    assert score(client, board, "ann") is None
