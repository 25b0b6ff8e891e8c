import pytest

from rankband_cli.running.headroom import Cgroup, Memory, MemoryMargin, cgroups

GIB = 1 << 30
V2 = {"memory.max": 2 * GIB, "memory.current": 900, "memory.stat": "anon 1\nactive_file 100\ninactive_file 200"}
V1 = {
    "memory.limit_in_bytes": 2 * GIB,
    "memory.usage_in_bytes": 900,
    "memory.stat": "total_active_file 100\ntotal_inactive_file 200",
}


@pytest.mark.parametrize(
    ("listing", "folders"),
    [
        ("0::/", {".": V2}),
        ("0::/pod/node", {"pod": V2, "pod/node": V2 | {"memory.max": "max"}}),
        ("5:cpu:/a\n4:memory:/docker/a\n0::/", {"memory": V1}),
    ],
)
def test_the_limit_is_found_in_either_version_of_cgroups(tmp_path, listing, folders):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(listing + "\n")
    for name, files in folders.items():
        (folder := tmp_path / "sys/fs/cgroup" / name).mkdir(parents=True)
        for file, value in files.items():
            (folder / file).write_text(f"{value}\n")
    assert list(filter(None, map(Cgroup.read, cgroups(tmp_path)))) == [Memory(600, 2 * GIB)]


def test_memory_is_short_from_85_percent_and_later_only_if_it_still_grows():
    margin = MemoryMargin(retry_window_s=3600)

    def is_short(percent, now_s):
        return margin.is_short([Memory(20 * GIB, 24 * GIB), Memory(2 * GIB * percent // 100, 2 * GIB)], now_s)

    assert [is_short(84, 0), is_short(86, 1), is_short(86, 3600), is_short(91, 3600)] == [False, True, False, True]
    assert [is_short(94, 10**6), is_short(96, 10**6)] == [False, True]
    assert [is_short(50, 10**6), is_short(86, 10**6 + 1)] == [False, True]
