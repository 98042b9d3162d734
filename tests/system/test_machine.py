"""What the system tells, and the limits of control groups on folders laid out as the kernel's."""

import os
import threading
import time
from pathlib import Path

import psutil
import pytest

from sacred_guard.system import cgroups, machine

V1_UNLIMITED = "9223372036854771712"
V2_MOUNT = "/ {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V2_LIMITS = {
    "cpu.max": "150000 100000",
    "cpu.stat": "usage_usec 9\nthrottled_usec 2000000",
    "memory.max": "5000",
    "memory.high": "max",
    "memory.current": "4500",
    "memory.stat": "shmem 300\nactive_file 1000\ninactive_file 2000\nslab_reclaimable 500",
}
V1_CPU = {
    "cpu.cfs_quota_us": "75000",
    "cpu.cfs_period_us": "50000",
    "cpu.stat": "nr_periods 9\nthrottled_time 2000000000",
}
V1_MEMORY = {
    "memory.limit_in_bytes": "5000",
    "memory.usage_in_bytes": "4000",
    "memory.stat": "active_file 1\ntotal_active_file 1000\ntotal_inactive_file 2000",
}
#: For each layout: the process's `cgroup` file, the mounts, and the files in each folder.
LIMITED = {
    "version 2, limited by an ancestor": (
        "0::/job/step",
        [V2_MOUNT],
        {"job": V2_LIMITS, "job/step": {"cpu.max": "max 100000", "memory.max": "max"}},
    ),
    "version 2, the tighter of two nested limits": (
        "0::/job/step",
        [V2_MOUNT],
        {"job": {"cpu.max": "400000 100000", "memory.max": "9000"}, "job/step": V2_LIMITS},
    ),
    "version 2, memory.high alone": (
        "0::/job",
        [V2_MOUNT],
        {"job": V2_LIMITS | {"memory.max": "max", "memory.high": "5000"}},
    ),
    "version 2, memory.high below memory.max": (
        "0::/job",
        [V2_MOUNT],
        {"job": V2_LIMITS | {"memory.max": "8000", "memory.high": "5000"}},
    ),
    "version 2, in a namespace": ("0::/", [V2_MOUNT], {".": V2_LIMITS}),
    "version 2, with a colon in the group's name": ("0::/a:b", [V2_MOUNT], {"a:b": V2_LIMITS}),
    "version 1, mounted under the other order of names": (
        "4:cpuacct,cpu:/job\n3:cpuset:/\n2:memory:/job\n0::/job",
        [
            "/ {top}/cpuset rw - cgroup cgroup rw,cpuset",
            "/ {top}/cpu,cpuacct rw - cgroup cgroup rw,cpuacct,cpu",
            "/ {top}/memory rw - cgroup cgroup rw,memory",
        ],
        {"cpu,cpuacct/job": V1_CPU, "memory/job": V1_MEMORY},
    ),
    "version 1, a container that mounts only its own group": (
        "4:cpu,cpuacct:/docker/7\n2:memory:/docker/7",
        [
            "/docker/7 {top}/cpu\\040time ro - cgroup cgroup rw,cpu,cpuacct",
            "/docker/7 {top}/memory ro - cgroup cgroup rw,memory",
        ],
        {
            "cpu time": V1_CPU,
            "memory": V1_MEMORY
            | {
                "memory.limit_in_bytes": V1_UNLIMITED,
                "memory.stat": V1_MEMORY["memory.stat"] + "\nhierarchical_memory_limit 5000",
            },
        },
    ),
}
UNLIMITED = {
    "no control groups": ("", [], {}),
    "version 2": ("0::/", [V2_MOUNT], {".": {"cpu.max": "max 100000", "memory.max": "max"}}),
    "version 1": (
        "1:cpu,memory:/",
        ["/ {top} rw - cgroup cgroup rw,cpu,memory"],
        {".": V1_CPU | {"cpu.cfs_quota_us": "-1", "memory.limit_in_bytes": V1_UNLIMITED}},
    ),
    "a process outside the reader's namespace": ("0::/../other", [V2_MOUNT], {".": V2_LIMITS}),
    "a mount of another group": (
        "0::/job2",
        ["/job {top} rw - cgroup2 none rw"],
        {".": V2_LIMITS},
    ),
}


def cgroup_in(monkeypatch, membership, mounts, folders):
    mountinfo = ["/ / rw - ext4 /dev/sda rw"] * 500 + mounts
    lines = (f"30 20 0:25 {mount}".format(top=Path("top").absolute()) for mount in mountinfo)
    files = {"proc/41/cgroup": membership, "proc/self/mountinfo": "\n".join(lines)}
    for folder, contents in folders.items():
        files |= {f"top/{folder}/{name}": f"{text}\n" for name, text in contents.items()}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(cgroups, "PROC", "proc")
    return cgroups.Cgroup(41)


@pytest.mark.parametrize("layout", LIMITED)
def test_the_limits_of_a_group_are_found(monkeypatch, layout):
    cgroup = cgroup_in(monkeypatch, *LIMITED[layout])
    assert (cgroup.usable_cores(12), cgroup.usable_cores(1)) == (1.5, 1)
    assert (cgroup.free_bytes(), cgroup.throttled_seconds()) == (4000, 2)


@pytest.mark.parametrize("layout", UNLIMITED)
def test_without_a_limit_the_machine_is_the_limit(monkeypatch, layout):
    cgroup = cgroup_in(monkeypatch, *UNLIMITED[layout])
    assert (cgroup.usable_cores(12), cgroup.throttled_seconds()) == (12, None)
    assert 1e6 < cgroup.free_bytes() <= psutil.virtual_memory().total


def test_a_limit_that_is_raised_during_the_run_is_followed(monkeypatch):
    cgroup = cgroup_in(monkeypatch, "0::/", [V2_MOUNT], {".": V2_LIMITS})
    assert cgroup.free_bytes() == 4000
    Path("top/memory.max").write_text("7000\n")
    assert cgroup.free_bytes() == 6000


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux tells these")
def test_linux_tells_of_a_process():
    assert machine.ancestors() == [parent.pid for parent in psutil.Process().parents()]
    assert machine.process_start(os.getpid()).isdigit() and machine.process_start(0) == ""
    assert machine.thread_times(threading.get_native_id(), os.getpid())[0] > 0
    with open("log.txt", "w") as file:
        assert machine.descriptor_target(os.getpid(), file.fileno()) == os.path.realpath("log.txt")
    before = machine.voluntary_switches()
    time.sleep(0.01)
    assert machine.voluntary_switches() > before
