"""Prometheus's metric families, made from numbers that are already at hand."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from rankband_core.metrics import Distribution

Source = Callable[[], Awaitable[Iterable[Metric]]]
# One number, or one for each value of the label, or for each tuple of the labels' values.
Values = float | Mapping[str, float] | Mapping[tuple[str, str], float] | Mapping[tuple[str, str, str], float]


def gauge(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"rankband_{name}", text, labels=labels), values)


def counter(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"rankband_{name}", text, labels=labels), values)


def histogram(
    name: str, text: str, values: Distribution | Mapping[tuple[str, str], Distribution], *labels: str
) -> Metric:
    family = HistogramMetricFamily(f"rankband_{name}", text, labels=labels)
    for key, seen in values.items() if isinstance(values, Mapping) else [((), values)]:
        bounds = [*map(floatToGoString, seen.bounds), "+Inf"]
        family.add_metric(key, list(zip(bounds, accumulate(seen.counts), strict=True)), seen.total)
    return family


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family
