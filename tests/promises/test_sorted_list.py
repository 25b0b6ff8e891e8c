"""Any run of calls, splits and restarts gives what a plain sorted list gives, through real gRPC and real Redis."""

import os
import signal
import uuid
from itertools import pairwise

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from rankband import BatchError, Client, submission
from tests.harness.bands import split, wait_ready
from tests.harness.sorted_list import SortedList, rows_of
from tests.harness.up import Up, wait_for

players = st.sampled_from(["ann", "bob", "cy", "Kit", "kit", "星野", "a:b {c}", "007", "p8", "p9", "p10", "p11"])
values = st.integers(-3, 6) | st.sampled_from([-(2**63), 2**53 + 1, 2**63 - 1])
columns = st.tuples(values, values)
events = st.tuples(players, columns, st.sampled_from(["m1", "m2", None, None, None]), st.sampled_from(["", "é"]))


def test_the_service_is_a_sorted_list(tmp_path):
    done = {"splits": 0, "restarts": 0, "lost Redis": 0}

    class Machine(RuleBasedStateMachine):
        faults = 0

        @initialize(
            operator=st.sampled_from(["best", "set", "add"]),
            orders=st.lists(st.sampled_from(["desc", "asc"]), min_size=1, max_size=2),
            shared=st.booleans(),
        )
        def create(self, operator, orders, shared):
            self.board, self.width, self.model = uuid.uuid4().hex, len(orders), SortedList(operator, orders, shared)
            client.create_board(self.board, operator=operator, order=orders, ties="shared" if shared else "first")

        def teardown(self):
            if hasattr(self, "board"):
                # The fixed examples may never draw one of the faults.
                for name, fault, argument in ("restarts", self.restart, True), ("lost Redis", self.lose_redis, 0):
                    if not done[name] and len(self.model.standings) > 3:
                        fault(argument)
                        self.every_rank_agrees()
                client.delete_board(self.board)

        @rule(batch=st.lists(events, min_size=1, max_size=8))
        def submit(self, batch):
            batch = [(player, score[: self.width], event_id, metadata) for player, score, event_id, metadata in batch]
            items = [
                submission(self.board, player, score[0], subscores=score[1:], event_id=event_id, metadata=metadata)
                for player, score, event_id, metadata in batch
            ]
            before, verdicts = self.model.ranks(), [self.model.submit(*event) for event in batch]
            try:
                results, errors = client.submit_many(items, with_rank=True), {}
            except BatchError as error:
                results, errors = error.results, error.errors
            reasons = {"overflow": "SCORE_OVERFLOW", "reused": "EVENT_ID_REUSED"}
            assert {n: error.reason for n, error in errors.items()} == {
                n: reasons[verdict] for n, verdict in enumerate(verdicts) if verdict in reasons
            }
            after, names = self.model.ranks(), [event[0] for event in batch]
            for player, verdict, result in zip(names, verdicts, results, strict=True):
                if result is not None:
                    assert (result.duplicate, result.changed) == (verdict == "duplicate", verdict == "changed")
                if result is not None and player in after:
                    [standing] = result.standings
                    previous = standing.previous_rank if standing.HasField("previous_rank") else None
                    assert previous == (None if result.duplicate else before.get(player))
                    assert (standing.rank, standing.total, standing.exact) == (after[player], len(after), True)

        @rule(player=players)
        def delete(self, player):
            assert client.delete_score(self.board, player).deleted == bool(self.model.standings.pop(player, None))

        @rule(score=values, node=st.sampled_from(["node-1", "node-2", "node-3"]))
        def cut(self, score, node):
            split(client, self.board, score, node)
            done["splits"] += 1

        def may_fail(self):
            """Once in a run, since a fault takes seconds."""
            return not self.faults and len(self.model.standings) > 3

        @precondition(may_fail)
        @rule(kill=st.booleans())
        def restart(self, kill):
            up.restart(kill)
            wait_ready(client)
            self.faults, done["restarts"] = 1, done["restarts"] + 1

        @precondition(may_fail)
        @rule(node=st.integers(0, 2))
        def lose_redis(self, node):
            victim = up.redis_pids()[node]
            os.kill(victim, signal.SIGKILL)
            wait_for(lambda: len(pids := up.redis_pids()) == 3 and victim not in pids)
            wait_ready(client)
            self.faults, done["lost Redis"] = 1, done["lost Redis"] + 1

        @rule(size=st.integers(1, 5))
        def page_both_ways(self, size):
            pages = list(client.pages(self.board, size, precision="exact"))
            assert [row for page in pages for row in rows_of(page.entries)] == self.model.rows()
            assert not pages[0].previous_page_token
            for earlier, later in pairwise(pages):
                assert client.top(self.board, size, page_token=later.previous_page_token, precision="exact") == earlier

        @rule(position=st.integers(1, 14), size=st.integers(1, 5))
        def page_from(self, position, size):
            page = client.top(self.board, size, from_rank=position, precision="exact")
            assert rows_of(page.entries) == self.model.rows()[position - 1 :][:size]

        @rule(player=players, above=st.integers(0, 4), below=st.integers(0, 4))
        def around(self, player, above, below):
            page, rows = (
                client.around(self.board, player, above=above, below=below, precision="exact"),
                self.model.rows(),
            )
            if player not in self.model.standings:
                assert page is None
                return
            size, at = above + 1 + below, [row[1] for row in rows].index(player)
            assert rows_of(page.entries) == rows[max(min(at - above, len(rows) - size), 0) :][:size]

        @rule(player=players, friends=st.lists(players, max_size=6))
        def among_friends(self, player, friends):
            page = client.friends(self.board, player, friends, precision="exact")
            assert rows_of(page.entries) == [row for row in self.model.rows() if row[1] in (player, *friends)]
            ranks = [entry.rank for entry in page.entries]
            assert [entry.friend_rank for entry in page.entries] == [ranks.index(rank) + 1 for rank in ranks]

        @rule(score=columns)
        def rank_for_score(self, score):
            rank = client.rank_for_score(self.board, score[0], subscores=score[1 : self.width], precision="exact")
            assert rank.entry.rank == self.model.rank_for(score[: self.width])

        @invariant()
        def every_rank_agrees(self):
            rows = self.model.rows()
            found = client.ranks(self.board, [row[1] for row in rows], details=True, precision="exact")
            assert rows_of(rank.entry for rank in found) == rows
            assert [rank.entry.metadata for rank in found] == [self.model.standings[row[1]].metadata for row in rows]
            assert all(rank.total == len(rows) for rank in found)

    with Up(tmp_path) as up, Client(up.address, token="") as client:
        run_state_machine_as_test(
            Machine, settings=settings(max_examples=16, stateful_step_count=40, phases=[Phase.generate])
        )
    assert all(done.values()), done
