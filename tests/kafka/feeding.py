"""A topic that feeds a cluster, beside the totals that its events should give."""

import json
import random
import uuid
from collections import Counter
from contextlib import suppress

from rankband import RankbandError, Submission
from rankband.v1 import coordinator_pb2 as api
from tests.harness.cluster import Cluster
from tests.harness.up import run_cli, wait_for

RETRY_WINDOW_S = 1
# For an ingester that a test kills or freezes, as the next must wait this long for its partitions.
SOON_MISSED = {"session_timeout_ms": 1_500}
PLAYERS = [f"p{number}" for number in range(300)]
_BRISK = {
    "heartbeat_interval_ms": 100,
    "auto_commit_interval_ms": 50,
    "fetch_wait_max_ms": 50,
    "fetch_error_backoff_ms": 100,
    "reconnect_backoff_max_ms": 200,
}


class ForgetfulCluster(Cluster):
    def variables(self):
        return super().variables() | {"RANKBAND_RETRY_WINDOW": f"{RETRY_WINDOW_S}s"}


class Feed:
    """A context manager. With `like`, it reads that feed's topic into another cluster."""

    def __init__(self, kafka, cluster, partitions=3, board=None, like=None):
        self.kafka = kafka
        self.cluster = cluster
        self.client = cluster.client()
        self.topic = like.topic if like else kafka.new_topic(partitions)
        self.board = board or f"board-{uuid.uuid4().hex[:12]}"
        self.group = f"group-{uuid.uuid4().hex[:12]}"
        self.expected = Counter()
        self._random = random.Random(self.topic if board else 1)
        self._ingesters = []
        if self.board not in [one.name for one in self.client.list_boards()]:
            self.client.create_board(self.board, operator="add")

    def flags(self, brokers=None, **properties):
        file = self.cluster.folder / f"{uuid.uuid4().hex}.properties"
        properties = _BRISK | properties
        file.write_text("".join(f"{name.replace('_', '.')} = {value}\n" for name, value in properties.items()))
        flags = ["--kafka", brokers or self.kafka.address, "--kafka-topics", self.topic, "--kafka-config", file]
        return flags + ["--kafka-group", self.group] * bool(self.group)

    def ingester(self, brokers=None, wait=True, **properties):
        self._ingesters.append(self.cluster.add_ingester(*self.flags(brokers, **properties), wait=wait))
        return self._ingesters[-1]

    def events(self, count):
        """With no event ids, so that only their positions keep them from counting twice."""
        pick = self._random
        return [
            Submission(board=self.board, player=pick.choice(PLAYERS), score=pick.randint(1, 99)) for _ in range(count)
        ]

    def expect(self, events):
        for event in events:
            self.expected[event.player] += event.score

    def send(self, count, **how):
        self.expect(events := self.events(count))
        self.kafka.produce(self.topic, events, **how)

    def totals(self, board=None, **choice):
        return {entry.player: entry.score for entry in self.client.entries(board or self.board, **choice)}

    def drain(self):
        self.kafka.wait_drained(self.group or self.status().group, self.topic)

    def check(self):
        self.drain()
        assert self.totals() == self.expected

    def replay(self, ingester):
        ingester.stop()
        self.kafka.rewind(self.group, self.topic)
        ingester.start()
        self.drain()

    def letters(self):
        """Each as its value, and its headers without their prefix."""
        return [
            {"value": one.value()} | {name.removeprefix("rankband-"): text.decode() for name, text in one.headers()}
            for one in self.kafka.records(f"{self.topic}.dead-letters")
        ]

    def resend(self, *flags):
        done = run_cli("ingest", "resend", *self.flags(), "--json", *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["topics"][self.topic]

    def status(self):
        reply = self.client.call(api.GetStatusRequest(), api.GetStatusResponse)
        return next((one for one in reply.ingests if one.topic == self.topic), None)

    def wait_trouble(self, words):
        wait_for(lambda: words in self.status().trouble, 120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for ingester in self._ingesters:
            ingester.kill()
            print(ingester.output())
        with suppress(RankbandError):
            self.client.call(api.ForgetTopicRequest(topic=self.topic), api.ForgetTopicResponse)
