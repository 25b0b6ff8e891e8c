"""Feeds boards from Kafka topics. See docs/operators/kafka.md."""
