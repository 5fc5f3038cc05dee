import struct

import pytest

from backends.hardware import cores


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_intels_slow_cores_and_second_threads_are_told_apart(tmp_path):
    pairs = {n: f"{n // 2 * 2}-{n // 2 * 2 + 1}" if n < 12 else n for n in range(20)}
    files = {f"system/cpu/cpu{n}/topology/thread_siblings_list": pair for n, pair in pairs.items()}
    write(tmp_path, files | {"cpu_atom/cpus": "12-18,19"})
    assert cores.linux_cores(list(range(20)), tmp_path) == (6, 14)
    assert cores.linux_cores([0, 1, 19], tmp_path) == (1, 2)


def test_arms_slow_cores_are_told_by_their_capacity(tmp_path):
    capacities = [400] * 4 + [900] * 3 + [1024]
    write(tmp_path, {f"system/cpu/cpu{n}/cpu_capacity": each for n, each in enumerate(capacities)})
    assert cores.linux_cores(list(range(8)), tmp_path) == (4, 8)


def test_windows_ranks_its_cores():
    records = b"".join(struct.pack("<IIBB38x", 0, 48, 0, rank) for rank in [1] * 6 + [0] * 8)
    assert (cores.fastest_class_count(records), cores.fastest_class_count(b"")) == (6, 0)


@pytest.mark.parametrize(
    ("found", "quota", "threads"),
    [((6, 14), -1, (6, 14)), ((2, 10), -1, (10, 10)), ((6, 14), 250000, (3, 3))],
)
def test_decode_keeps_to_fast_cores_within_the_quota(tmp_path, monkeypatch, found, quota, threads):
    monkeypatch.setattr(cores, "_cores", lambda _: found)
    write(tmp_path, {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100000})
    assert (cores.thread_count(tmp_path), cores.prompt_thread_count(tmp_path)) == threads
