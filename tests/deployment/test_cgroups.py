"""The limits of a container, read from a mock of the files that Linux shows."""

import math

import pytest

import nd
from nd import settings
from nd._core import cgroups, limits

GIB = 2**30
V2 = "30 23 0:26 {root} {at} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """31 23 0:27 {root} {at}/cpuset rw - cgroup cgroup rw,cpuset
32 23 0:28 {root} {at}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
33 23 0:29 {root} {at}/memory rw - cgroup cgroup rw,memory"""
IN_V1 = "5:cpuset:/other\n4:memory:{0}\n3:cpu,cpuacct:{0}\n0::/"


def v1(group, quota, memory):
    cpu = {f"cpu,cpuacct/{group}cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}cpu.cfs_period_us": 50_000}
    return cpu | {f"memory/{group}memory.limit_in_bytes": memory}


def v2(group, quota, memory):
    return {f"{group}cpu.max": f"{quota} 100000", f"{group}memory.max": memory}


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(member, mounts, root, files):
        at = tmp_path / "mount point"
        mounted = mounts.format(root=root, at=str(at).replace(" ", r"\040"))
        files = {at / name: text for name, text in files.items()}
        files |= {tmp_path / "cgroup": member, tmp_path / "mountinfo": f"1 0 8:1 / / rw - ext4 /dev/a rw\n{mounted}"}
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "PROCESS", str(tmp_path))
    monkeypatch.setattr(settings, "available_cores", lambda: 64)
    monkeypatch.setattr(settings, "_default_threads", settings._default_threads.__wrapped__)
    monkeypatch.setattr(limits, "_installed_memory", limits._installed_memory.__wrapped__)
    monkeypatch.delenv("ND_THREADS", raising=False)
    return enter


@pytest.mark.parametrize(
    ("member", "mounts", "root", "files", "threads", "memory"),
    [
        ("0::/", V2, "/", v2("", 300_000, GIB), 3, GIB),
        ("0::/", V2, "/", v2("", "max", "max"), 64, math.inf),
        ("0::/", V2, "/", v2("", 20_000, "max"), 1, math.inf),
        ("0::/", V2, "/", v2("", 9_000_000, "max"), 64, math.inf),
        ("0::/pod/a:b", V2, "/", v2("pod/", 250_000, 2 * GIB) | v2("pod/a:b/", 800_000, GIB), 2, GIB),
        ("0::/pod/app", V2, "/", v2("pod/app/", "max", "max") | v2("pod/other/", 100_000, GIB), 64, math.inf),
        ("0::/../../elsewhere", V2, "/", v2("", 500_000, GIB), 5, GIB),
        (IN_V1.format("/docker/1f"), V1, "/docker/1f", v1("", 200_000, GIB), 4, GIB),
        (IN_V1.format("/docker/1f/job"), V1, "/docker/1f", v1("", -1, GIB) | v1("job/", 350_000, 2**63 - 4096), 7, GIB),
        (IN_V1.format("/a/b"), V1, "/", v1("a/", 100_000, 2 * GIB) | v1("a/b/", -1, GIB), 2, GIB),
        ("0::/", V2, "/", {"cpu.max": "100000 0", "memory.max": "much"}, 64, math.inf),
        ("", "", "/", {}, 64, math.inf),
    ],
)
def test_the_tightest_limit_counts(container, member, mounts, root, files, threads, memory):
    without_limit = limits.memory()
    container(member, mounts, root, files)
    assert (settings.thread_limit(), limits.memory()) == (threads, min(memory, without_limit))


def test_a_count_that_is_given_overrides_the_quota(container, monkeypatch):
    container("0::/", V2, "/", v2("", 100_000, "max"))
    with nd.threads(3):
        assert settings.thread_limit() == 3
    monkeypatch.setenv("ND_THREADS", "5")
    assert settings.thread_limit() == 5


def test_an_array_past_the_memory_limit_is_refused(container):
    container("0::/", V2, "/", v2("", "max", GIB))
    with pytest.raises(nd.UnsupportedError, match=r"too large for the 1\.0 GiB"):
        nd.ops.Expand([1.0], [GIB // 4 + 7])
