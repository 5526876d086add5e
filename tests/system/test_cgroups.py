import sys

import pytest
from helpers import XOR

import jaxnet as jn
from jaxnet.system import cgroups
from jaxnet.system.cores import count_cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")

MIB = 2**20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out a process's groups, mounted under `tmp_path`."""

    def lay_out(version, files, group="/job/step", root="/"):
        kind, options, controllers = {
            1: ("cgroup", "rw,cpu,memory", "cpu,memory"),
            2: ("cgroup2", "rw", ""),
        }[version]
        mounts = [
            "1 0 8:1 / / rw - ext4 /dev/root rw",
            f"2 1 0:9 {root} {tmp_path} rw shared:9 - {kind} {kind} {options}",
        ]
        process = {"cgroup": f"3:pids:/other\n0:{controllers}:{group}\n"}
        for name, text in (files | process | {"mountinfo": "\n".join(mounts)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    count_cores.cache_clear()
    yield lay_out
    count_cores.cache_clear()


VERSION_1 = {
    "job/step/memory.limit_in_bytes": 2**63 - 4096,
    "job/step/cpu.cfs_quota_us": -1,
    "job/step/cpu.cfs_period_us": 100_000,
    "job/memory.limit_in_bytes": 100 * MIB,
    "job/memory.usage_in_bytes": 90 * MIB,
    "job/memory.stat": f"inactive_file 0\ntotal_inactive_file {30 * MIB}\n",
    "job/cpu.cfs_quota_us": 50_000,
    "job/cpu.cfs_period_us": 100_000,
}
VERSION_2 = {
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": 100 * MIB,
    "job/memory.current": 90 * MIB,
    "job/memory.stat": f"anon 5\nactive_file {10 * MIB}\ninactive_file {20 * MIB}\n",
    "job/cpu.max": "50000 100000",
}


@pytest.mark.parametrize(("version", "files"), [(1, VERSION_1), (2, VERSION_2)])
def test_the_limits_of_a_group_above_ours_hold(system, version, files):
    system(version, files)
    assert list(cgroups.cpu_quotas()) == [0.5]
    assert count_cores() == 1
    with pytest.raises(ValueError, match="40 MiB is available"):
        jn.sweep(jn.Recipe(), XOR, 10**6)


@pytest.mark.parametrize("root", ["/docker/abc", "/elsewhere"])
def test_a_container_sees_its_own_group_at_the_top(system, root):
    system(1, {"memory.limit_in_bytes": MIB}, group="/docker/abc", root=root)
    assert list(cgroups.memory_left()) == [MIB]


def test_a_system_without_groups_has_no_limits(system):
    assert [*cgroups.memory_left(), *cgroups.cpu_quotas()] == []
