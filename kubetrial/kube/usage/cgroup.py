"""The kernel's counters for a container, under cgroup v1 or v2: how to ask, and what they mean."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kubetrial.kube.usage.readings import UsageReading, memory_growth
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
  grep -s '' /proc/uptime cpu.stat cpuacct/cpuacct.usage cpu/cpu.stat /proc/$$/stat \
    memory.current memory.peak memory.stat \
    memory/memory.usage_in_bytes memory/memory.max_usage_in_bytes memory/memory.stat
  echo {END}
done
"""
"""Prints the counters for each line on its input, and ends when that closes.

Its argument is the ID of the container to look into, or empty for its own. A privileged container
sees the node's whole cgroup v2 tree, in which `own` is its place.
"""

_TICKS_A_SECOND = 100  # USER_HZ, the unit of /proc/PID/stat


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


def parse(lines: Iterable[str], time: float, *, from_inside: bool) -> Sample | None:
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
    except (LookupError, ValueError):
        return None
    # Mapped files are the program's code and data in use. Shared memory is never in `cache`.
    reclaimable = min(max(cache - max(mapped - shared, 0), 0) + slab, used)
    periods, throttled = cpu.get("nr_periods", 0), cpu.get("nr_throttled", 0)
    return Sample(time, uptime, seconds, periods, throttled, used - reclaimable, reclaimable, peak)


def owner(lines: Iterable[str]) -> tuple[int, int] | None:
    """The user and group of the container looked into, which the script prints first."""
    found = {
        words[0][-4:]: int(words[1])
        for words in map(str.split, lines)
        if words and words[0].endswith(("/status:Uid:", "/status:Gid:"))
    }
    return (found["Uid:"], found["Gid:"]) if len(found) == 2 else None


def summarize(samples: Sequence[Sample], start: float, end: float) -> UsageReading:
    """CPU between the two times, and peak memory over the container's whole life."""
    if not samples:
        return UsageReading()
    # The kernel's record catches what happened between samples, and before the first.
    unseen = max(s.kernel_peak for s in samples) - max(s.reclaimable for s in samples)
    peak = max(unseen, *(s.memory for s in samples)) / MIB
    growth = memory_growth([(s.time, s.memory) for s in samples], start, end)
    first, last = _bounding(samples, start, end)
    if last.uptime <= first.uptime:
        return UsageReading(None, peak, None, growth)
    cpu = max(last.cpu_seconds - first.cpu_seconds, 0) / (last.uptime - first.uptime) * 1000
    throttled = last.throttled_periods - first.throttled_periods
    return UsageReading(cpu, peak, throttled / max(last.periods - first.periods, 1), growth)


def _bounding(samples: Sequence[Sample], start: float, end: float) -> tuple[Sample, Sample]:
    """The outermost samples inside the window or, if they cover too little, those around it."""
    inside = [s for s in samples if start <= s.time <= end]
    if len(inside) > 1 and inside[-1].time - inside[0].time >= (end - start) / 2:
        return inside[0], inside[-1]
    first = next((s for s in reversed(samples) if s.time <= start), samples[0])
    return first, next((s for s in samples if s.time > end), samples[-1])
