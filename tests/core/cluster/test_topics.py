"""What `status` says of the topics that feed a cluster."""

from rankband.v1 import coordinator_pb2 as api
from rankband_core.cluster import topics
from rankband_core.shardmap.entries import Ingest
from rankband_core.shardmap.view import ShardMap


def test_a_warning_names_a_topic_as_forget_takes_it():
    view, status = ShardMap(None), api.GetStatusResponse()
    view.ingests = {"laps@eu": Ingest("laps"), "scores@eu": Ingest("scores"), "scores@us": Ingest("scores")}
    topics.describe(status, view, 10**15)
    commands = [warning.split("`")[1] for warning in status.warnings]
    assert commands == [f"rankband ingest forget {name}" for name in ("laps", "scores@eu", "scores@us")]
