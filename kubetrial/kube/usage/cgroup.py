"""The kernel's counters for a container, under cgroup v1 or v2: how to ask, and what they mean."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kubetrial.kube.usage.readings import UsageReading, memory_creep, memory_growth
from kubetrial.spec.usage import MIB

END = "."
SCRIPT = rf"""
process=/proc/self root=
if [ -n "$1" ]; then
  process=$(grep -ls "$1" /proc/[0-9]*/cgroup | head -n 1)
  process=${{process%/cgroup}} root=$process/root
  grep -H '^[UG]id:' "$process/status"
fi
cd "$root/sys/fs/cgroup" || exit
own=$(grep '^0::' "$process/cgroup")
[ -f ".${{own#0::}}/memory.current" ] && cd ".${{own#0::}}"
while read -r _; do
  grep -s '' /proc/uptime cpu.stat cpuacct/cpuacct.usage cpu/cpu.stat /proc/$$/stat /proc/net/dev \
    memory.current memory.peak memory.stat memory.events memory/memory.oom_control \
    memory/memory.usage_in_bytes memory/memory.max_usage_in_bytes memory/memory.stat
  if [ -n "$2" ] || ! [ -f memory.peak -o -f memory/memory.max_usage_in_bytes ]; then
    grep -sH -e ^VmHWM: -e ^VmRSS: /proc/[0-9]*/status
  fi
  echo {END}
done
"""
"""Prints the counters for each line on its input, and ends when that closes.

Its first argument is the ID of the container to look into, or empty for its own. A privileged
container sees the node's whole cgroup v2 tree, in which `own` is its place. With a second argument,
or on a kernel that keeps no peak for a cgroup (v2 before Linux 5.19), it adds each process's peak.
"""

TIME_ROUNDING = 1.0
"""Kubernetes rounds the times of a container's start and end down to whole seconds."""

_TICKS_A_SECOND = 100  # USER_HZ, the unit of /proc/PID/stat
_HEADER_BYTES = 66  # Ethernet, IPv4 and TCP with timestamps: all of a packet that carries nothing
_SETTLED_SECONDS = 3600
"""After this long, what a container did to start no longer shapes its mean CPU."""


@dataclass(frozen=True)
class Sample:
    """A container's counters at one moment. Memory is in bytes."""

    time: float
    """When it arrived, in seconds since the epoch."""
    uptime: float
    """When it was taken, by the node's steady clock, which is the one for rates."""
    cpu_seconds: float
    periods: int
    throttled_periods: int
    memory: int
    """What the kernel could not take back without harm."""
    reclaimable: int
    kernel_peak: int
    """The kernel's record of both together, or 0 if it keeps none."""
    given_back: int = 0
    """The most by which a process that still runs was once larger than now, if that was read."""
    received: int | None = None
    """The bytes that its pod has received from the network, without the packets' headers."""
    oom_kills: int = 0
    """How many of its processes the kernel has killed. A container may outlive its workers."""


def parse(lines: Sequence[str], time: float, *, from_inside: bool) -> Sample | None:
    """The script's answer, or None if the counters are not all there.

    A script that runs `from_inside` the container adds to its CPU time, so that is taken off.
    """
    files: dict[str, list[list[str]]] = defaultdict(list)
    for line in lines:
        name, _, content = line.partition(":")
        files[name.rpartition("/")[2]].append(content.rpartition(")")[2].split())

    def number(name: str) -> int:
        return int(files[name][0][0]) if name in files else 0

    try:
        cpu = {key: int(value) for key, value in files["cpu.stat"]}
        stat = {key: int(value) for key, value in files["memory.stat"]}
        if "memory.current" in files:
            used, peak = number("memory.current"), number("memory.peak")
            seconds = cpu["usage_usec"] / 1e6
            cache, mapped = stat["active_file"] + stat["inactive_file"], stat["file_mapped"]
            shared, slab = stat["shmem"], stat.get("slab_reclaimable", 0)
        else:
            used, peak = number("memory.usage_in_bytes"), number("memory.max_usage_in_bytes")
            seconds = int(files["cpuacct.usage"][0][0]) / 1e9
            cache = stat["total_active_file"] + stat["total_inactive_file"]
            mapped, shared, slab = stat["total_mapped_file"], stat.get("total_shmem", 0), 0
        if from_inside:
            seconds -= sum(map(int, files["stat"][0][11:15])) / _TICKS_A_SECOND
        uptime = float(files["uptime"][0][0])
        given_back, received = _given_back(lines), _received(lines)
        events = {key: int(value) for key, value in files["memory.events"]}
        events |= {key: int(value) for key, value in files["memory.oom_control"]}
    except (LookupError, ValueError):
        return None
    # Mapped files are the program's code and data in use. Shared memory is never in `cache`.
    reclaimable = min(max(cache - max(mapped - shared, 0), 0) + slab, used)
    periods, throttled = cpu.get("nr_periods", 0), cpu.get("nr_throttled", 0)
    return Sample(
        time=time,
        uptime=uptime,
        cpu_seconds=seconds,
        periods=periods,
        throttled_periods=throttled,
        memory=used - reclaimable,
        reclaimable=reclaimable,
        kernel_peak=peak,
        given_back=given_back,
        received=received,
        oom_kills=events.get("oom_kill", 0),
    )


def _given_back(lines: Iterable[str]) -> int:
    """From lines such as `/proc/7/status:VmHWM: 1024 kB`, the widest gap to that `VmRSS`."""
    peaks, sizes = {}, {}
    for line in lines:
        process, _, rest = line.partition("/status:")
        if rest.startswith("VmHWM:"):
            peaks[process] = int(rest.split()[1])
        elif rest.startswith("VmRSS:"):
            sizes[process] = int(rest.split()[1])
    gaps = [peaks[process] - size for process, size in sizes.items() if process in peaks]
    return max(gaps, default=0) * 1024


def _received(lines: Iterable[str]) -> int | None:
    """From lines such as `/proc/net/dev: eth0: BYTES PACKETS ...`, all but loopback's."""
    payloads = []
    for line in lines:
        file, _, row = line.partition(":")
        interface, _, counters = row.partition(":")
        if file == "/proc/net/dev" and counters and interface.strip() != "lo":
            size, packets = map(int, counters.split()[:2])
            payloads.append(size - _HEADER_BYTES * packets)
    return sum(payloads) if payloads else None


def owner(lines: Iterable[str]) -> tuple[int, int] | None:
    """The user and group of the container looked into, which the script prints first."""
    found = {
        words[0][-4:]: int(words[1])
        for words in map(str.split, lines)
        if words and words[0].endswith(("/status:Uid:", "/status:Gid:"))
    }
    return (found["Uid:"], found["Gid:"]) if len(found) == 2 else None


def summarize(
    samples: Sequence[Sample], start: float, end: float, ready_at: float = 0
) -> UsageReading:
    """CPU between the two times, once its pod was ready, and peak memory over its whole life."""
    if not samples:
        return UsageReading()
    kernel_peak = max(sample.kernel_peak for sample in samples)
    over_time = [(sample.time, sample.memory) for sample in samples]
    memory = UsageReading(
        peak_memory_mib=_peak(samples) / MIB,
        memory_growth_mib_per_minute=memory_growth(over_time, start, end),
        memory_creep_mib_per_minute=memory_creep(over_time, start, end),
        peak_is_sampled=not kernel_peak,
        peak_with_cache_mib=kernel_peak / MIB or None,
        received_bytes=_received_during(samples, start, end),
    )
    serving = [sample for sample in samples if sample.time >= ready_at]
    if not serving:
        return memory
    first, last = _bounding(serving, max(start, ready_at), end)
    if last.uptime <= first.uptime:
        return memory
    cpu = max(last.cpu_seconds - first.cpu_seconds, 0) / (last.uptime - first.uptime) * 1000
    throttled = last.throttled_periods - first.throttled_periods
    share = throttled / max(last.periods - first.periods, 1)
    return replace(memory, cpu_millicores=cpu, throttled_share=share)


def summarize_life(samples: Sequence[Sample], age_seconds: float) -> UsageReading:
    """A live container's usage. Its CPU is that of now, or its life's mean if that is more.

    A few seconds may well fall in a quiet hour, which the mean of a long life corrects.
    """
    now, last = summarize(samples, samples[0].time, samples[-1].time), samples[-1]
    if age_seconds < _SETTLED_SECONDS:
        return now
    cpu = max(now.cpu_millicores or 0, last.cpu_seconds / age_seconds * 1000)
    throttled = last.throttled_periods / max(last.periods, 1)
    return replace(now, cpu_millicores=cpu, throttled_share=throttled)


def _peak(samples: Sequence[Sample]) -> int:
    """The most memory that the container needed, also between the samples and before the first.

    The kernel's record includes page cache, so the cache is taken off. That hides a spike which
    came before the cache grew, but a process's own record shows it if that process still runs.
    """
    kernel_peak = max(sample.kernel_peak for sample in samples)
    without_cache = kernel_peak - max(sample.reclaimable for sample in samples)
    by_processes = samples[-1].memory + samples[-1].given_back
    if kernel_peak:
        by_processes = min(by_processes, kernel_peak)
    return max(without_cache, by_processes, *(sample.memory for sample in samples))


def _bounding(samples: Sequence[Sample], start: float, end: float) -> tuple[Sample, Sample]:
    """The outermost samples inside the window or, if they cover too little, those around it."""
    inside = [s for s in samples if start <= s.time <= end]
    if len(inside) > 1 and inside[-1].time - inside[0].time >= (end - start) / 2:
        return inside[0], inside[-1]
    return _around(samples, start, end)


def _received_during(samples: Sequence[Sample], start: float, end: float) -> int | None:
    """Unknown unless the samples enclose the window, as a request might be left out.

    The load really began and ended up to `TIME_ROUNDING` later than the window says.
    """
    first, last = _around(samples, start, end + TIME_ROUNDING)
    is_enclosed = first.time < start + TIME_ROUNDING and last.time >= end + TIME_ROUNDING
    if not is_enclosed or first.received is None or last.received is None:
        return None
    return max(last.received - first.received, 0)


def _around(samples: Sequence[Sample], start: float, end: float) -> tuple[Sample, Sample]:
    first = next((s for s in reversed(samples) if s.time <= start), samples[0])
    return first, next((s for s in samples if s.time > end), samples[-1])
