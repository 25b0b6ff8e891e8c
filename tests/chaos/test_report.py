from tests.chaos.probe import NO_FAULT, Round, Sample, report


def test_a_row_has_the_worst_of_its_faults_and_says_when_calls_did_not_recover():
    kinds = [NO_FAULT, "flush a Redis", "SIGSTOP a Redis", "fill a Redis"]
    rounds = [Round(kind, 10 * n, 10 * n + 10) for n, kind in enumerate(kinds)]
    bad_writes, bad_reads = {10, 11, 20, 25, *range(30, 40)}, {21}
    samples = [Sample("write", at, at in bad_writes) for at in range(40)]
    samples += [Sample("read", at, at in bad_reads) for at in range(40)]
    assert report(rounds, samples, lease_s=4).splitlines()[2:] == [
        "| None | 0% | 0% | 0.0 s |",
        "| A Redis is full | 100% | 0% | when mended |",
        "| A Redis is killed, frozen or flushed | 50% | 25% | 5.0 s |",
    ]
