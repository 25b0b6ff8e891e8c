"""Feeds boards from Kafka topics. See docs/kafka.md."""
