"""Each region has a cluster and a topic, and one more cluster reads every topic."""

from contextlib import ExitStack

from tests.harness.cluster import Cluster
from tests.harness.servers import uses_kafka
from tests.kafka.feeding import Feed

pytestmark = uses_kafka


def test_the_global_board_catches_up_with_a_region_that_was_cut_off(kafka, cluster, cassandra_cluster, tmp_path):
    with ExitStack() as stack:
        clusters = [cassandra_cluster, stack.enter_context(Cluster(tmp_path, nodes=1))]
        eu, us = (stack.enter_context(Feed(kafka, region, board="kills")) for region in clusters)
        world_eu, world_us = (stack.enter_context(Feed(kafka, cluster, board="kills", like=one)) for one in (eu, us))
        # By default each cluster has a group of its own.
        eu.group = us.group = world_eu.group = world_us.group = ""
        started = [one.ingester(wait=False) for one in (eu, us, world_eu)]
        for ingester in [*started, world_us.ingester(kafka.far.address)]:
            ingester.wait_ready()

        def play():
            for region in (eu, us):
                region.send(1_500)
                region.check()
            world_eu.drain()

        play()
        world_us.drain()
        assert world_eu.totals() == eu.expected + us.expected

        kafka.far.refuse()
        stack.callback(kafka.far.restore)
        before = us.expected.copy()
        play()
        assert world_eu.totals() == eu.expected + before

        kafka.far.restore()
        world_us.drain()
        assert world_eu.totals() == eu.expected + us.expected
