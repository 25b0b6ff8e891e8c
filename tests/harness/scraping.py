"""Reads a metrics port."""

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.web import fetch


class Scrape:
    def __init__(self, address):
        reply = fetch(f"http://{address}", "/metrics")
        assert reply.status == 200
        self.text = reply.body.decode()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def total(self, name, **labels):
        """Over the series of `rankband_NAME` that have these labels."""
        named = (sample for sample in self.samples if sample.name == f"rankband_{name}")
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())
