from tests.chaos.probe import NO_FAULT, Round, Sample, report


def test_shares_are_of_calls_during_the_fault_and_recovery_may_outlast_it():
    rounds = [Round("kill", 10, 14, 20), Round(NO_FAULT, 0, 4, 10), Round("kill", 20, 24, 30)]
    bad_writes, bad_reads = {10, 11, 20, 21, 22, 23, 25}, {21}
    samples = [Sample("write", at, at in bad_writes) for at in range(30)]
    samples += [Sample("read", at, at in bad_reads) for at in range(30)]
    assert report(rounds, samples).splitlines()[2:] == [
        "| no fault | 1 | 4 s | 0% | 0% | 0.0 s | 0.0 s |",
        "| kill | 2 | 4 s | 75% | 12% | 3.0 s | 5.0 s |",
    ]
