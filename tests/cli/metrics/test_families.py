from rankband_cli.metrics.families import histogram
from rankband_cli.running.options import choose_metrics
from rankband_core.metrics import Distribution


def test_a_bucket_holds_all_up_to_and_including_its_bound():
    seen = Distribution((1, 4))
    for value in (0, 1, 2, 4, 5):
        seen.observe(value)
    shown = {sample.labels.get("le", sample.name): sample.value for sample in histogram("n", "", seen).samples}
    assert shown == {"1.0": 2, "4.0": 4, "+Inf": 5, "rankband_n_count": 5, "rankband_n_sum": 12}


def test_metrics_stay_on_loopback_and_out_of_the_way_of_a_second_process():
    assert choose_metrics(None, 7420) == ("127.0.0.1", 7424)
    assert choose_metrics(None, 7422) == ("127.0.0.1", 0)
    assert choose_metrics("[::1]", 7422) == ("[::1]", 7424)
