"""The feed and its webhook, while the service is killed and after it is restored."""

import json
import random
import time

import pytest

from rankband import Client, RankbandError, submission
from rankband.events import event_fields
from tests.harness.receiver import SECRET, Receiver
from tests.harness.up import Up, run_cli, wait_for


def test_each_closing_is_delivered_in_order_and_keeps_its_id(tmp_path):
    chance, boards = random.Random(1), [f"cup-{number}" for number in range(6)]
    with Receiver() as receiver:
        flags, secret = ("--shards", 1, "--webhook-url", receiver.url), {"RANKBAND_WEBHOOK_SECRET": SECRET}
        with Up(tmp_path / "first", *flags, **secret) as up, Client(up.address) as client:
            watch, watched = client.watch_events(), []
            for board in boards:
                client.create_board(board, windows="season")
                client.submit_many(submission(board, player, 1) for player in ("ann", "bob", "cy"))
            receiver.answering.clear()
            for board in boards[:2]:
                client.close_season(board, "S1", skip_grace=True)
                watched.append(next(watch))
            wait_for(lambda: receiver.tried)
            status = json.loads(run_cli("status", "--json", RANKBAND_ADDRESS=up.address).stdout)
            assert status["serving"] and status["webhook"]["lag_s"] > 0
            receiver.answering.set()

            for board in boards[2:]:
                client.close_season(board, "S1", skip_grace=True)
                time.sleep(chance.uniform(0, 1.2))  # somewhere between the closing and its delivery
                up.restart(kill=True)
            watched += [next(watch) for _ in boards[2:]]
            wait_for(lambda: len({event["id"] for event in receiver.taken}) == len(boards))
            assert list(client.events()) == watched and sorted(event.board for event in watched) == boards
            assert list({event["id"]: event for event in receiver.taken}.values()) == list(map(event_fields, watched))
            client.disqualify(boards[0], "S1", "cy")
            watched.append(next(watch))
            client.erase("ann")  # which changes every checksum, and must change no id
            assert "s3cret" not in up.output()
            assert run_cli("backup", tmp_path / "backup", RANKBAND_ADDRESS=up.address).returncode == 0

        restored = Up(tmp_path / "second", *flags, **secret)
        done = run_cli("restore", tmp_path / "backup", "--data", restored.data)
        assert done.returncode == 0, done.stderr
        receiver.taken.clear()
        with restored, Client(restored.address) as client:
            wait_for(lambda: {event["id"] for event in receiver.taken} == {event.id for event in watched})
            with pytest.raises(RankbandError, match="before a restore"):
                next(client.events(watched[0].cursor))
