"""A real Kafka broker on loopback, with three ways in: plain, by SASL over TLS, and through a `Proxy`."""

import base64
import os
import subprocess
import uuid

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, OffsetSpec

from tests.harness.jvm import java
from tests.harness.ports import free_ports
from tests.harness.proxy import Proxy
from tests.harness.server_process import ServerProcess, make_certificate
from tests.harness.up import wait_for

USER, PASSWORD = "game", "kafka-s3cret"
_TIMEOUT_S = 60


class Kafka(ServerProcess):
    """A context manager."""

    def __init__(self, folder):
        self.address, self.secure_address, far, controller = (f"127.0.0.1:{port}" for port in free_ports(4))
        self.certificate = make_certificate(folder)
        self.far = Proxy(far)
        self._outsiders = {}
        self._producer = None  # Shared, as an idempotent one takes half a second to get its id.
        self._file = folder / "server.properties"
        (folder / "server.pem").write_text(self.certificate.key.read_text() + self.certificate.cert.read_text())
        near = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        self._file.write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners={near},FAR://{far},CONTROLLER://{controller}
            advertised.listeners={near},FAR://{self.far.address}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,FAR:PLAINTEXT,CONTROLLER:PLAINTEXT
            ssl.keystore.type=PEM
            ssl.keystore.location={folder / "server.pem"}
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
            listener.name.sasl_ssl.plain.sasl.jaas.config={login}
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}
            log.dirs={folder / "data"}
            log.retention.ms=-1
            log.cleaner.dedupe.buffer.size=2000000
            auto.create.topics.enable=false
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            group.initial.rebalance.delay.ms=0
            group.min.session.timeout.ms=1000
            broker.heartbeat.interval.ms=250
        """)
        self._java = java("kafka", "512m")
        super().__init__([*self._java, "kafka.Kafka", self._file], folder / "kafka.log")

    def __enter__(self):
        cluster_id = base64.urlsafe_b64encode(os.urandom(16)).decode().rstrip("=")
        command = [*self._java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", self._file]
        command += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        subprocess.run(command, check=True, capture_output=True)
        self.start()
        self.admin = self.client(AdminClient)
        return self

    def __exit__(self, *_):
        for consumer in self._outsiders.values():
            consumer.close()
        self._producer = None
        self.kill()
        self.far.close()

    def start(self):
        self.launch()
        self.wait_until(lambda: "Kafka Server started" in self.log.read_text())

    def crash(self):
        self._producer = None  # It would number its records on from those that the crash may lose.
        self.kill()

    def client(self, kind, **settings):
        """Settings are librdkafka's, with underscores for dots."""
        given = {name.replace("_", "."): value for name, value in settings.items()}
        return kind({"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200} | given)

    def new_topic(self, partitions=3, name=None):
        name = name or f"scores-{uuid.uuid4().hex[:12]}"
        self.admin.create_topics([NewTopic(name, partitions)])[name].result(_TIMEOUT_S)
        wait_for(lambda: _or_none(lambda: len(self.ends(name)) == partitions))
        return name

    def delete_topic(self, name):
        self._producer = None  # It would number its records on from those of the old topic.
        self.admin.delete_topics([name])[name].result(_TIMEOUT_S)

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result(_TIMEOUT_S)
        wait_for(lambda: self.admin.describe_configs([resource])[resource].result(_TIMEOUT_S)[name].value == str(value))

    def produce(self, topic, values, producer=None, **record):
        """Each value is bytes or a protobuf message. They are spread over the partitions, whoever their player is."""
        if self._producer is None:
            self._producer = self.client(Producer, enable_idempotence=True)
        producer, errors = self._producer if producer is None else producer, []
        count = len(self._partitions(topic))
        for number, value in enumerate(values):
            data = value.SerializeToString() if hasattr(value, "SerializeToString") else value
            where = {"partition": number % count} | record
            producer.produce(topic, data, on_delivery=lambda error, _: error and errors.append(error), **where)
        assert not producer.flush(_TIMEOUT_S) and not errors, errors[:1]

    def records(self, topic):
        """All that it holds."""
        left, found = sum(self.ends(topic).values()), []
        consumer = self.client(Consumer, group_id="reader", enable_auto_commit=False, fetch_wait_max_ms=10)
        consumer.assign([TopicPartition(topic, number, 0) for number in self._partitions(topic)])
        wait_for(lambda: found.extend(consumer.consume(1000, 0.02)) or len(found) >= left)
        consumer.close()
        return found

    def ends(self, topic):
        asked = self.admin.list_offsets(
            {TopicPartition(topic, n): OffsetSpec.latest() for n in self._partitions(topic)}
        )
        return {one.partition: future.result(_TIMEOUT_S).offset for one, future in asked.items()}

    def ends_or_none(self, topic):
        return _or_none(lambda: self.ends(topic))

    def lag(self, group, topic):
        ends = self.ends(topic)
        # Not by the admin client, which can crash while a group's coordinator is starting.
        if group not in self._outsiders:
            self._outsiders[group] = self.client(Consumer, group_id=group, enable_auto_commit=False)
        committed = self._outsiders[group].committed([TopicPartition(topic, number) for number in ends], _TIMEOUT_S)
        return sum(abs(ends[one.partition] - max(one.offset, 0)) for one in committed)

    def wait_drained(self, group, topic):
        wait_for(lambda: _or_none(lambda: self.lag(group, topic)) == 0, 120)

    def rewind(self, group, topic):
        """As an operator would, with the group stopped."""
        starts = [ConsumerGroupTopicPartitions(group, [TopicPartition(topic, n, 0) for n in self._partitions(topic)])]
        wait_for(lambda: not self.members(group))
        answer = self.admin.alter_consumer_group_offsets(starts)[group].result(_TIMEOUT_S)
        assert not any(one.error for one in answer.topic_partitions)

    def members(self, group):
        """How many partitions each has."""
        found = self.admin.describe_consumer_groups([group])[group].result(_TIMEOUT_S)
        return sorted(len(member.assignment.topic_partitions) for member in found.members)

    def _partitions(self, topic):
        found = self.admin.list_topics(topic, _TIMEOUT_S).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        return list(found.partitions)


def _or_none(ask):
    try:
        return ask()
    except KafkaException:
        return None
