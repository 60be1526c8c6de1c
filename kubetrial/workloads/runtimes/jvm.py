"""The JVM: the heap as a percentage of the memory, and the collector if one is named.

Of two flags the last one wins, and the JVM reads JAVA_TOOL_OPTIONS, JDK_JAVA_OPTIONS, its command
line and _JAVA_OPTIONS in that order. A collector is never added, as naming two stops the JVM from
starting, and with none named it picks one that suits the container's size.
"""

import math
import re

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Append, Replace, Runtime, RuntimePlan, Setting
from kubetrial.workloads.runtimes.text import Text

_SIZE = r"(\d+[kmgtKMGT]?)\b"
_MIB = {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}
_MAX_HEAP = "-Xmx", "-XX:MaxHeapSize="
_WITHIN_HEAP = (
    ("-Xms", "-XX:InitialHeapSize="),
    ("-Xmn",),
    ("-XX:MinHeapSize=",),
    ("-XX:SoftMaxHeapSize=",),
    ("-XX:NewSize=",),
    ("-XX:MaxNewSize=",),
)
"""Sizes that must shrink with the heap, each with its spellings."""
_SMALL_HEAP_MIB = 124.8
"""While -XX:MinRAMPercentage gives less than this, it sets the heap, not -XX:MaxRAMPercentage."""
_LEAST_MEMORY_MIB = 96
_PAKETO_REGIONS = {
    "-XX:MaxDirectMemorySize=": 10,
    "-XX:MaxMetaspaceSize=": 128,  # it depends on the classes, so this is a generous guess
    "-XX:ReservedCodeCacheSize=": 240,
}
"""What Paketo sets aside apart from the threads' stacks, with the MiB to assume if it is unseen."""
_LEAST_PAKETO_HEAP_MIB = 32
_COLLECTORS = "G1", "Parallel", "Serial"
_OPTION_VARIABLES = "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"


def plan(container: Container) -> RuntimePlan:
    result = RuntimePlan()
    if container.memory.kept:
        return result
    result.min_memory_mib = _LEAST_MEMORY_MIB
    if _is_paketo(container):
        _plan_paketo(container, result)
    else:
        _plan_heap(container, result)
    if container.may_search:
        _plan_collector(container, result)
    return result


def _plan_heap(container: Container, result: RuntimePlan) -> None:
    memory = container.memory
    fixed = _last(container, _MAX_HEAP, _SIZE)
    initial = _last(container, _WITHIN_HEAP[0], _SIZE)
    upper = _last(container, ("-XX:MaxRAMPercentage=",), r"(\d+\.?\d*)")
    lower = _last(container, ("-XX:MinRAMPercentage=",), r"(\d+\.?\d*)")
    if not (fixed or upper or container.process):
        result.notes.append(
            "The JVM's heap may be set by the image, which could not be looked into; to have it "
            "tuned, set -Xmx in the container's env or args."
        )
        if memory.seen:  # a share of the limit would fall with it, to a cap that nobody knows
            result.min_memory_mib = memory.today
        return
    today = _mib(fixed) if fixed else _default_heap_mib(memory.today, upper, lower)
    today = max(today, _mib(initial) if initial else 1)
    result.cap_mib = int(today)
    percent = max(round(100 * today / memory.today), 1)
    low, high = min(percent, 30), max(percent, 75)
    # Under production's evidence there is nothing to search for: the heap stays while it fits.
    share = f"([({int(today) * 100} + $memory - 1) // $memory, {high}] | min)"
    share = share if memory.seen else "$heap_percent"
    heap = f"$memory * {share} // 100"

    changes: list[tuple[str, Text | None, str]]
    if upper and not fixed and container.has_limit("memory"):  # With none, it sees the node's.
        percentage = f"{{{{ {share} }}}}.0"  # Java 8 refuses a whole number.
        changes = [("-XX:MaxRAMPercentage=", upper, percentage)]
        changes += [("-XX:MinRAMPercentage=", lower, percentage)]
    else:
        changes = [("-Xmx", fixed, f"{{{{ {heap} }}}}m")]
    edits = [_edit(container, *change) for change in changes + _within(container, heap, today)]
    if None in edits:
        _leave_heap(result, today)
        if memory.seen and not fixed:
            result.min_memory_mib = memory.today
        return
    result.edits += filter(None, edits)
    if memory.seen:
        needed = math.ceil(min(memory.seen, today) * 100 / high) + 1
        result.min_memory_mib = max(result.min_memory_mib, needed)
        result.notes.append(f"The JVM's heap stays as it is, up to {high}% of the memory.")
        return
    result.fills_cap = True
    description = "The JVM's largest heap, as a percentage of the container's memory."
    result.settings.append(
        Setting("heap_percent", description, percent, low, high, unit="%", is_heap=True)
    )
    if _flags(container, r"-Xmx(\$)") or not (fixed or container.shows_arguments("java")):
        result.notes.append("If a script or the image sets -Xmx, heap_percent has no effect.")


def _within(container: Container, heap: str, today: float) -> list[tuple[str, Text | None, str]]:
    """The changes that keep each size within the heap at its share, for a heap of `heap` MiB."""
    changes: list[tuple[str, Text | None, str]] = []
    for spellings in _WITHIN_HEAP:
        if (size := _last(container, spellings, _SIZE)) and _mib(size):
            share = "" if _mib(size) >= today else f" * {int(100 * _mib(size) / today)} // 100"
            mib = f"[{heap}{share}, 2] | max" if share else heap
            changes.append((spellings[0], size, f"{{{{ {mib} }}}}m"))
    return changes


def _leave_heap(result: RuntimePlan, heap_mib: float) -> None:
    fix = "to have it tuned, set -Xms and -Xmx in the container's args"
    result.notes.append(f"The JVM's heap is set where it cannot be changed; {fix}.")
    result.min_memory_mib = int(max(heap_mib * 1.25, heap_mib + 128, result.min_memory_mib))


def _is_paketo(container: Container) -> bool:
    return any(re.match("BP[IL]_JVM_", name) for name in container.variables)


def _plan_paketo(container: Container, result: RuntimePlan) -> None:
    """Paketo's launcher sets memory aside for all but the heap, and gives the heap the rest.

    It adds the flags for that to JAVA_TOOL_OPTIONS, and refuses to start if they do not fit.
    """
    memory = container.memory
    configured = container.variable("JAVA_TOOL_OPTIONS")
    launched = container.process.started_with if container.process else {}
    options = Text.of(launched.get("JAVA_TOOL_OPTIONS", configured.value))

    def size_mib(flag: str, default: float) -> float:
        sizes = options.find(f"{flag}{_SIZE}")
        return _mib(sizes[-1]) if sizes else default

    def number(variable: str, default: int) -> int:
        text = container.variable(variable).value
        return int(text) if text.isdecimal() else default

    regions = sum(size_mib(flag, default) for flag, default in _PAKETO_REGIONS.items())
    stacks = size_mib("-Xss", 1) * number("BPL_JVM_THREAD_COUNT", 250)
    aside = math.ceil(regions + stacks)
    usable_percent = max(100 - number("BPL_JVM_HEAD_ROOM", 0), 1)

    def memory_for(heap_mib: float) -> int:
        return math.ceil((aside + heap_mib) * 100 / usable_percent) + 1

    rest = memory.today * usable_percent // 100 - aside
    today = size_mib("-Xmx", rest)
    result.cap_mib = max(int(today), 0)
    least_heap = max(min(memory.seen, today), _LEAST_PAKETO_HEAP_MIB)
    room = f"[$memory * {usable_percent} // 100 - {aside + 1}, {_LEAST_PAKETO_HEAP_MIB}] | max"
    heap = f"([{room}, {int(today)}] | min)"
    own = [size for size in configured.find(f"-Xmx{_SIZE}") if size.span]
    if own:
        changes = [("-Xmx", own[-1], f"{{{{ {heap} }}}}m"), *_within(container, heap, today)]
        edits = [_edit(container, *change) for change in changes]
        follows = None not in edits
        result.edits += filter(None, edits) if follows else ()
    else:  # a heap other than the rest was fixed by the image, or by a Secret
        follows = abs(today - rest) <= 2 or not container.has_limit("memory")
        least_heap = max(least_heap, size_mib("-Xms", 0))
    if not follows:
        result.min_memory_mib = memory_for(today)
        _leave_heap(result, today)
    elif own or container.has_limit("memory"):  # with no limit, it goes by the node's memory
        result.min_memory_mib, result.fills_cap = memory_for(least_heap), True
        result.notes.append(
            f"Paketo sets {aside} MiB aside, and the heap follows the rest of the memory. To need "
            "less, lower BPL_JVM_THREAD_COUNT or -XX:ReservedCodeCacheSize."
        )


def _plan_collector(container: Container, result: RuntimePlan) -> None:
    named = _flags(container, r"-XX:[+-]Use(\w+)GC\b")
    switched_off = _flags(container, r"-XX:-Use(\w+)GC\b")
    spans = [name.span for name in named if name.span]
    if len({name.value for name in named}) != 1 or switched_off or len(spans) < len(named):
        return
    choices = tuple(dict.fromkeys((named[0].value, *_COLLECTORS)))
    description = "The JVM's garbage collector. Serial needs the least memory, and pauses longest."
    result.settings.append(Setting("collector", description, named[0].value, choices=choices))
    result.edits += [Replace(span, "{{ $collector }}") for span in spans]


def _edit(
    container: Container, flag: str, today: Text | None, template: str
) -> Replace | Append | None:
    """Changes the flag where it is set, or else in a variable that takes effect."""
    if today and today.span:
        return Replace(today.span, template)
    if today and today.value[-1] in "mM" and template.endswith("m"):
        number = today.cut(0, len(today.value) - 1)  # as in -Xmx$(HEAP_MB)m
        if number.span:
            return Replace(number.span, template.removesuffix("m"))
    variables = ["_JAVA_OPTIONS"] if today else ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"]
    return next((Append(v, flag + template) for v in variables if container.can_add_to(v)), None)


def _flags(container: Container, pattern: str) -> list[Text]:
    """Every match among the JVM's options, in the order in which it reads them."""
    passed_on = [text for name, text in container.variables.items() if _is_passed_on(name)]
    passed_on += [
        text for path, text in container.files.items() if re.search(r"options$|jvm\.config$", path)
    ]
    application = r"(?<!\S)-jar\s+(-\S+\s+)*\S+"  # What follows the jar goes to the application.
    command = container.flags("java", pattern, until=application, passed_on=passed_on)
    tool, launcher, final = (container.variable(name).find(pattern) for name in _OPTION_VARIABLES)
    return [*tool, *launcher, *command, *final]


def _is_passed_on(variable: str) -> bool:
    return variable not in _OPTION_VARIABLES and bool(re.search("OPT|ARG|FLAG|JVM|JAVA", variable))


def _last(container: Container, spellings: tuple[str, ...], value: str) -> Text | None:
    found = _flags(container, f"(?:{'|'.join(spellings)}){value}")
    return found[-1] if found else None


def _mib(size: Text) -> float:
    number = size.value.lower().rstrip("kmgt")
    return int(number) * _MIB[size.value.lower().removeprefix(number)]


def _default_heap_mib(memory_mib: int, upper: Text | None, lower: Text | None) -> float:
    small = memory_mib * (float(lower.value) if lower else 50) / 100
    large = memory_mib * (float(upper.value) if upper else 25) / 100
    return small if small < _SMALL_HEAP_MIB else max(large, _SMALL_HEAP_MIB)


RUNTIME = Runtime(
    "JVM",
    plan,
    programs="java",
    images=r".*(jdk|jre|temurin|corretto|zulu|sapmachine).*|java\d*(-debian\d+)?|tomcat|jetty",
    variables=r"_?(JDK_)?JAVA_(TOOL_)?OPTIONS|(.*_)?(JAVA|JVM|CATALINA|HEAP)_(OPTS|ARGS)|SPRING_.*"
    r"|BP[IL]_JVM_.*",
)
