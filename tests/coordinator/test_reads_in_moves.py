"""Answers that need every home stay whole while slots move."""

from concurrent.futures import ThreadPoolExecutor

from rankband import Client, submission
from tests.coordinator.boards import finish
from tests.harness.up import Up, health


def test_counts_lists_and_health_are_whole_throughout_a_drain(tmp_path):
    with Up(tmp_path) as up, Client(up.address, token="") as client, ThreadPoolExecutor(1) as pool:
        client.create_board("cup", max_attempts=9, live_top=50)
        client.submit_many(submission("cup", f"p{number}", number) for number in range(600))
        client.create_board("past", windows="season")
        client.submit_many(submission("past", f"p{number}", number, suspect="?") for number in range(300))
        client.submit("past", "ann", 1)
        client.close_season("past", "S1", skip_grace=True)

        def answers():
            return (
                client.tournament("cup").entrants,
                next(client.standings("past", "S1")).held,
                len(list(client.held_scores("past"))),
                len(list(client.entries("cup"))),
                client.top("cup").total,
                health(up.address),
            )

        seen, drain = {answers()}, pool.submit(finish, client, "Drain", node="node-2")
        while not drain.done():
            seen.add(answers())
        drain.result()
        assert seen == {(600, 300, 300, 600, 600, "SERVING")}
