"""The rules in the real promtool: a healthy cluster raises nothing, and each fault raises its own alert alone."""

import json

import yaml

from rankband_coordinator.balancing.runner import _SLOTS_AT_ONCE
from tests.deploy.chart import CHART, succeed

RULES = CHART / "files/alerts.yaml"
GET = 'protocol="grpc",method="GetRank"'
# A series, and its values a minute apart in promtool's notation.
HEALTHY = {
    "up{}": "1x40",
    "rankband_info{}": "1x40",
    "rankband_clock_ahead_seconds{}": "0x40",
    "rankband_coordinator_leading{}": "1x40",
    "rankband_cluster_serving{}": "1x20 0 1x20",
    'rankband_cluster_nodes{state="down"}': "0x40",
    'rankband_cluster_nodes{state="up"}': "3x40",
    "rankband_node_refusing_writes{}": "0x40",
    "rankband_lives_ended_total{}": "0x20 1x20",
    "rankband_node_delivery_lag_seconds{}": "0.01x40",
    "rankband_node_snapshot_lag_bytes{}": "1000000x40",
    "rankband_node_redis_bytes{}": "900x40",
    "rankband_node_redis_max_bytes{}": "0x40",
    "rankband_histograms_max_age_seconds{}": "5x40",
    "rankband_topic_behind_seconds{}": "3x40",
    "rankband_etcd_uncompacted{}": "0x40",
    "rankband_publish_failing_seconds{}": "0x20 30 0x20",
    "rankband_webhook_lag_seconds{}": "0x20 400 0x20",
    "rankband_topic_has_ingester{}": "1x40",
    "rankband_ingest_lost_offsets_total{}": "0x40",
    'rankband_ingest_records_total{fate="counted"}': "0+100x40",
    'rankband_ingest_records_total{fate="dead_letter"}': "0x40",
    f"rankband_call_seconds_count{{{GET}}}": "0+1000x40",
    f'rankband_call_seconds_bucket{{{GET},le="0.1"}}': "0+1000x40",
    f'rankband_call_seconds_bucket{{{GET},le="1.0"}}': "0+1000x40",
    f'rankband_call_seconds_bucket{{{GET},le="+Inf"}}': "0+1000x40",
    f'rankband_call_failures_total{{{GET},reason="BOARD_NOT_FOUND"}}': "0+500x40",
    'rankband_call_failures_total{protocol="grpc",method="WatchEntries",reason="NOT_READY"}': "0+500x40",
}
REBALANCING = {
    "rankband_cluster_serving{}": "0x40",
    "rankband_cluster_slots_unserved{}": f"{_SLOTS_AT_ONCE}x40",
    "rankband_node_slots{}": "0+2x40",
}
FAULTS = [
    ("NotServing", {"rankband_cluster_serving{}": "0x40"}),
    ("NotServing", REBALANCING | {"rankband_node_slots{}": "0+2x20 40x20"}),
    ("NotServing", REBALANCING | {"rankband_cluster_slots_unserved{}": f"{_SLOTS_AT_ONCE + 1}x40"}),
    ("NotServing", REBALANCING | {"rankband_cluster_slots_unserved{}": "0x40"}),
    ("NoLeader", {"rankband_coordinator_leading{}": "0x40"}),
    ("NoLeader", {"rankband_coordinator_leading{}": "1 stale"}),
    ("ProcessDown", {"up{}": "1x20 0x20"}),
    ("AllDown", {"rankband_info{}": "1 stale"}),
    ("WritesRefused", {"rankband_node_refusing_writes{}": "1x40"}),
    ("CallsFailing", {f'rankband_call_failures_total{{{GET},reason="NOT_READY"}}': "0+20x40"}),
    ("CallsSlow", {f'rankband_call_seconds_bucket{{{GET},le="0.1"}}': "0+900x40"}),
    ("NodeDown", {'rankband_cluster_nodes{state="down"}': "1x40"}),
    ("NodeFlapping", {"rankband_lives_ended_total{}": "0x20 1 2 3x20"}),
    ("DeliveryLag", {"rankband_node_delivery_lag_seconds{}": "6x40"}),
    ("SnapshotLag", {"rankband_node_snapshot_lag_bytes{}": "300000000x40"}),
    ("RedisFilling", {"rankband_node_redis_max_bytes{}": "1000x40"}),
    ("EtcdUncompacted", {"rankband_etcd_uncompacted{}": "1x40"}),
    ("PublishFailing", {"rankband_publish_failing_seconds{}": "0+60x40"}),
    ("WebhookBehind", {"rankband_webhook_lag_seconds{}": "0+60x40"}),
    ("HistogramsOld", {"rankband_histograms_max_age_seconds{}": "0+60x40"}),
    ("IngestBehind", {"rankband_topic_behind_seconds{}": "0+60x40"}),
    ("IngestBehind", {"rankband_topic_has_ingester{}": "0x40"}),
    ("RecordsLost", {"rankband_ingest_lost_offsets_total{}": "0x30 7x10"}),
    ("RecordsLost", {"rankband_ingest_lost_offsets_total{}": "_x30 7x10"}),
    ("ClockStepped", {"rankband_clock_ahead_seconds{}": "0x20 -7200x20"}),
    ("DeadLetters", {'rankband_ingest_records_total{fate="dead_letter"}': "0x30 1x10"}),
]


def case(alert, changes, minutes=(35,)):
    series = [
        {"series": name.replace("{", '{job="ranks",'), "values": values} for name, values in (HEALTHY | changes).items()
    ]
    # Another program's target, which is no business of these rules.
    series.append({"series": 'up{job="other"}', "values": "0x40"})
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "exp_samples": [{"labels": f'{{alertname="Rankband{alert}"}}', "value": 1}] if alert else [],
    }
    checks = [firing | {"eval_time": f"{minute}m"} for minute in minutes]
    return {"name": alert, "interval": "1m", "input_series": series, "promql_expr_test": checks}


def test_the_rules_are_sound_and_each_fires_for_its_fault(tmp_path):
    succeed("promtool", "check", "rules", RULES)
    [group] = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == {f"Rankband{alert}" for alert, _ in FAULTS}
    cases = [case("", {}, range(40)), case("", REBALANCING, range(40)), *(case(*fault) for fault in FAULTS)]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    succeed("promtool", "test", "rules", tmp_path / "cases.yaml")


def test_the_dashboards_queries_parse(tmp_path):
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in succeed("promtool", "check", "rules", tmp_path / "rules.yaml")
