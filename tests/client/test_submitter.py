import asyncio
import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankband import AsyncClient, AsyncSubmitter, Client, Submitter, SubmitterError
from tests.harness.relay import Relay


def scores(client, board):
    return {entry.player: entry.score for entry in client.entries(board)}


def test_threads_share_batches_and_each_players_order_is_kept(address, client, new_board):
    latest, total = new_board(operator="set"), new_board(operator="add")

    def play(player):
        for points in range(250):
            submitter.submit(latest, player, -points)
            submitter.submit(total, "all", 1)

    with Relay(address) as relay, Client(relay.address) as relayed:
        with Submitter(relayed, capacity=200) as submitter, ThreadPoolExecutor() as pool:
            list(pool.map(play, "abcd"))
        assert 1 < max(map(len, relay.batches)) <= 200
    assert scores(client, latest) == dict.fromkeys("abcd", -249)
    assert scores(client, total) == {"all": 1000}
    with pytest.raises(RuntimeError, match="closed"):
        submitter.submit(total, "all", 1)


def test_it_pushes_back_while_the_link_is_held_and_then_loses_nothing(client, new_board, proxy, proxied):
    board = new_board(operator="add")
    proxy.hold(requests=False)
    with Submitter(proxied, capacity=10) as submitter, ThreadPoolExecutor() as pool:
        playing = pool.submit(lambda: [submitter.submit(board, "ann", 1) for _ in range(21)])
        with pytest.raises(TimeoutError):
            playing.result(0.3)
        proxy.cut()
        proxy.restore()
        playing.result()
        submitter.flush()
        assert scores(client, board) == {"ann": 21}


def test_failures_go_to_the_callback(client, new_board):
    board, failures = new_board(), []
    with Submitter(client, on_error=failures.append) as submitter:
        submitter.submit("nowhere", "ann", 1)
        submitter.submit(board, "bob", 2)
    assert [(error.reason, error.submission.player) for error in failures] == [("BOARD_NOT_FOUND", "ann")]
    assert scores(client, board) == {"bob": 2}


@pytest.mark.parametrize("on_error", [None, lambda error: 1 / 0], ids=["no callback", "broken callback"])
def test_close_raises_what_could_not_be_sent(client, new_board, proxy, proxied, on_error):
    board = new_board(operator="add")
    proxy.refuse()
    with pytest.raises(SubmitterError) as caught, Submitter(proxied, on_error=on_error, timeout_s=0.1) as submitter:
        for _ in range(3):
            submitter.submit(board, "ann", 1)
    client.submit_many(error.submission for error in caught.value.errors)
    assert scores(client, board) == {"ann": 3}


def test_failures_cannot_pile_up(client):
    submitter = Submitter(client, capacity=5)
    with pytest.raises(SubmitterError) as caught:
        for _ in range(100):
            submitter.submit("nowhere", "ann", 1)
    assert 5 <= len(caught.value.errors) <= 15
    with contextlib.suppress(SubmitterError):
        submitter.close()


def test_a_submitter_left_open_is_flushed_at_exit(address, client, new_board):
    board = new_board()
    code = f"from rankband import *; Submitter(Client({address!r})).submit({board!r}, 'ann', 7)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert scores(client, board) == {"ann": 7}


async def test_tasks_that_are_held_back_keep_their_turn(address, client, new_board):
    board = new_board(operator="set")
    with Relay(address) as relay:
        async with AsyncClient(relay.address) as relayed, AsyncSubmitter(relayed, capacity=20) as submitter:
            await asyncio.gather(*(submitter.submit(board, "ann", points) for points in range(200)))
    assert [item.score for batch in relay.batches for item in batch] == list(range(200))
    assert max(map(len, relay.batches)) == 20
    assert scores(client, board) == {"ann": 199}


async def test_a_cancelled_submit_is_not_taken(client, new_board, proxy):
    board = new_board(operator="add")
    async with AsyncClient(proxy.address) as proxied, AsyncSubmitter(proxied, capacity=1) as submitter:
        proxy.hold()
        await submitter.submit(board, "ann", 1)
        await submitter.submit(board, "ann", 10)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(submitter.submit(board, "ann", 100), 0.1)
        proxy.restore()
        await submitter.submit("nowhere", "ann", 1)
        with pytest.raises(SubmitterError, match="BOARD_NOT_FOUND"):
            await submitter.flush()
    assert scores(client, board) == {"ann": 11}


def test_a_loop_that_ends_first_reports_what_was_waiting(address):
    failures = []

    async def forgetful():
        await AsyncSubmitter(AsyncClient(address), on_error=failures.append).submit("any", "ann", 1)

    asyncio.run(forgetful())
    assert [(error.reason, error.submission.player) for error in failures] == [("CANCELLED", "ann")]
