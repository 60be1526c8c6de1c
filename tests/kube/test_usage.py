"""What counters mean. The script runs here on files laid out as the kernel's are."""

import math
import random
import subprocess
import sys

import pytest

from kubetrial.kube.usage import UsageReading, cgroup, ephemeral, metrics_server
from kubetrial.kube.usage.counters import sample_interval
from kubetrial.kube.usage.readings import memory_growth
from kubetrial.kube.usage.workloads import Stay, pod_count, weighted_by_stay
from kubetrial.spec.objects import Ref
from kubetrial.spec.usage import MIB

# Of 300 MiB: 200 page cache, of which 10 is mapped, and 30 shared memory, which is all mapped.
V1 = {
    "cpuacct/cpuacct.usage": "2500000000",
    "cpu/cpu.stat": "nr_periods 40\nnr_throttled 10\nthrottled_time 5",
    "memory/memory.usage_in_bytes": 300 * MIB,
    "memory/memory.max_usage_in_bytes": 320 * MIB,
    "memory/memory.stat": f"total_shmem {30 * MIB}\ntotal_mapped_file {40 * MIB}\n"
    f"total_active_file {150 * MIB}\ntotal_inactive_file {50 * MIB}",
}
V2 = {
    "cpu.stat": "usage_usec 2500000\nnr_periods 40\nnr_throttled 10\nthrottled_usec 5",
    "memory.current": 300 * MIB,
    "memory.peak": 320 * MIB,
    "memory.stat": f"shmem {30 * MIB}\nfile_mapped {40 * MIB}\nslab_reclaimable 0\n"
    f"active_file {150 * MIB}\ninactive_file {50 * MIB}",
}


def read(folder, files, processes="[0-9]*", arguments=()):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    script = cgroup.SCRIPT.replace("/sys/fs/cgroup", str(folder))
    script = script.replace("/proc/[0-9]*/status", f"/proc/{processes}/status")
    command = ["sh", "-c", script, "kubetrial", *arguments]
    said = subprocess.run(command, input="\n", capture_output=True, text=True).stdout
    assert said.endswith(f"{cgroup.END}\n")
    return cgroup.parse(said.splitlines(), 0, from_inside=False)


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_both_cgroup_versions_give_the_same_sample(tmp_path, files):
    sample = read(tmp_path, files)

    assert (sample.cpu_seconds, sample.periods, sample.throttled_periods) == (2.5, 40, 10)
    assert (sample.memory, sample.reclaimable) == (110 * MIB, 190 * MIB)
    assert cgroup.summarize([sample], 0, 0) == UsageReading(None, 130, peak_with_cache_mib=320)


def test_an_old_kernel_and_no_cpu_limit_leave_out_only_what_they_lack(tmp_path):
    files = {name: text for name, text in V2.items() if name != "memory.peak"}
    sample = read(tmp_path, files | {"cpu.stat": "usage_usec 1000000"})

    assert (sample.cpu_seconds, sample.periods, sample.kernel_peak) == (1, 0, 0)


@pytest.fixture
def spiked():
    """The ID of a real process that once held 150 MiB more than it does now."""
    program = "len(b'x' * (150 << 20)); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        process.stdout.readline()
        yield process.pid
        process.kill()


def test_with_no_record_of_the_peak_it_is_not_passed_off_as_one(tmp_path, spiked):
    files = {name: text for name, text in V2.items() if name != "memory.peak"}

    reading = cgroup.summarize([read(tmp_path, files, spiked)], 0, 0)

    assert reading.peak_is_sampled
    assert reading.peak_with_cache_mib is None
    assert reading.peak_memory_mib == pytest.approx(110 + 150, abs=5)


def test_page_cache_that_grew_later_hides_no_live_containers_spike(tmp_path, spiked):
    sample = read(tmp_path, V2, spiked, arguments=("", "process peaks"))

    reading = cgroup.summarize_life([sample], 60)

    assert not reading.peak_is_sampled
    assert reading.peak_memory_mib == pytest.approx(110 + 150, abs=5)


@pytest.mark.parametrize(("age", "millicores"), [(60, 10), (7200, 100)], ids=["young", "old"])
def test_a_quiet_moment_does_not_hide_a_busy_life_but_a_start_is_no_life(age, millicores):
    samples = [cgroup.Sample(t, t, age / 10 + t / 100, 0, 0, MIB, 0, MIB) for t in (0, 2)]

    assert cgroup.summarize_life(samples, age).cpu_millicores == pytest.approx(millicores, 0.01)


def test_the_nodes_own_counters_are_never_taken_for_a_containers(tmp_path):
    assert read(tmp_path, {name: V2[name] for name in ("cpu.stat", "memory.stat")}) is None


def test_garbage_is_no_sample():
    words = ["cpu.stat:", "memory.current:", "memory.stat:", "/proc/uptime:", "1", " ", "x", ")"]
    chance = random.Random(0)
    for _ in range(500):
        lines = ["".join(chance.choices(words, k=3)) for _ in range(6)]
        assert cgroup.parse(lines, 0, from_inside=True) is None


def test_cpu_is_that_of_the_window_alone():
    def at(time):  # a whole core while it starts, then a tenth, throttled in every other period
        loaded = max(time - 10, 0)
        cpu = min(time, 10) + loaded / 10
        return cgroup.Sample(time, time, cpu, 10 * time, 5 * loaded, 20 * MIB, 0, 0)

    reading = cgroup.summarize([at(time) for time in range(31)], 10, 30)

    assert reading == UsageReading(
        pytest.approx(100), 20, 0.5, 0, peak_is_sampled=True, memory_creep_mib_per_minute=0
    )


@pytest.mark.parametrize(
    ("mib", "growth"),
    [
        (lambda t: 100 + t, 60),
        (lambda t: 100 + min(t, 12), 0),
        (lambda t: 900 - 800 * 0.9**t, 0),
        (lambda t: 100 + 10 * (t % 5), 0),
        (lambda t: 100 + 50 * (t > 35), 0),
        (lambda t: 100 + t / 100, 0),
        (lambda t: 100 + t + 10 * (t % 5), 60),
    ],
    ids=["leak", "flat", "levelling off", "sawtooth", "one step", "noise", "leak under a sawtooth"],
)
def test_memory_climbs_only_if_it_keeps_setting_new_highs(mib, growth):
    assert memory_growth([(t, mib(t) * MIB) for t in range(41)], 0, 40) == growth


def test_what_a_pod_received_is_counted_around_the_window_without_headers_or_loopback():
    def at(time, size, packets):
        rows = [" face |bytes packets", f"  lo: {10**6 * time} 5", f"  eth0:{size} {packets}"]
        lines = [f"/proc/net/dev:{row}" for row in rows]
        lines += [f"{name}:{row}" for name, text in V2.items() for row in str(text).splitlines()]
        return cgroup.parse([*lines, f"/proc/uptime:{time} 0"], time, from_inside=False)

    samples = [at(0, 660, 10), at(5, 1820, 20), at(9, 1820, 20), at(11, 2980, 30)]

    assert cgroup.summarize(samples, 1, 10).received_bytes == 1000
    assert cgroup.summarize(samples, 1, 8.5).received_bytes == 1000, "its end is rounded down"
    assert cgroup.summarize(samples, -0.5, 10).received_bytes == 1000, "and so is its start"
    assert cgroup.summarize(samples[:-1], 1, 10).received_bytes is None
    assert cgroup.summarize(samples[1:], 1, 10).received_bytes is None


def test_too_few_samples_say_nothing_about_growth():
    assert memory_growth([(t, t * MIB) for t in (0, 20, 40)], 0, 40) is None
    assert memory_growth([(t, t * MIB) for t in range(30, 41)], 0, 40) is None


def test_the_metrics_apis_figures_from_before_the_load_are_not_its_usage():
    idle, busy = metrics_server.Point(0, 15, 1, MIB), metrics_server.Point(20, 35, 90, 8 * MIB)

    assert metrics_server.summarize([idle], 20, 40) == UsageReading()
    assert metrics_server.summarize([idle, busy], 20, 40) == UsageReading(
        90, 8, peak_is_sampled=True
    )


def test_pods_are_counted_over_the_window():
    web = Ref("apps/v1", "Deployment", "shop", "web")
    count = pod_count(web, [(0, 0), (5, 2), (20, 5), (30, 3), (99, 1)], 10, 50)

    assert (count.mean, count.min, count.max, count.pod_seconds) == (3.25, 2, 5, 130)


@pytest.mark.parametrize(
    ("second_pod", "millicores", "of_both"),
    [
        (Stay(), 40, 140),
        (Stay(came_at=150, ready_at=175), 40, 110),
        (Stay(left_at=150), 40, 120),
        (Stay(came_at=150, ready_at=math.inf), None, 100),
    ],
    ids=["stays", "comes", "goes", "never ready"],
)
def test_the_mean_cpu_times_the_mean_pods_is_what_all_used(second_pod, millicores, of_both):
    readings = [UsageReading(100), UsageReading(millicores)]
    mean_pods = 1 + second_pod.seconds_there(100, 200) / 100

    first, second = weighted_by_stay(readings, [Stay(), second_pod], 100, 200)

    assert (first.cpu_millicores + second.cpu_millicores) / 2 * mean_pods == pytest.approx(of_both)


def test_cpu_that_was_not_measured_stays_unknown():
    unknown, starting = UsageReading(), Stay(came_at=150, ready_at=math.inf)

    assert weighted_by_stay([unknown] * 2, [Stay(), starting], 100, 200) == [unknown] * 2
    assert weighted_by_stay([unknown, UsageReading(9)], [Stay()] * 2, 100, 200) == [
        unknown,
        UsageReading(9),
    ]


def test_the_metrics_apis_points_from_before_a_pod_was_ready_are_left_out():
    points = [metrics_server.Point(10, 20, 900, MIB), metrics_server.Point(20, 30, 50, MIB)]

    assert metrics_server.summarize(points, 0, 30, ready_at=18).cpu_millicores == 50


def test_a_small_container_is_sampled_less_often():
    limits = ({}, {"cpu": "1"}, {"cpu": "50m"}, {"cpu": "5m"})

    assert [sample_interval({"resources": {"limits": x}}, 0) for x in limits] == [1, 1, 2, 5]


def test_an_ephemeral_container_is_never_privileged():
    target = {"name": "app", "securityContext": {"privileged": True, "runAsNonRoot": True}}

    context = ephemeral.manifest(target, "busybox", (7, 8))["securityContext"]

    assert "privileged" not in context
    assert (context["runAsNonRoot"], context["runAsUser"], context["runAsGroup"]) == (True, 7, 8)
