"""The JVM: the heap as a percentage of the memory, and the collector if one is named.

Of two flags the last one wins, and the JVM reads JAVA_TOOL_OPTIONS, JDK_JAVA_OPTIONS, its command
line and _JAVA_OPTIONS in that order. A collector is never added, as naming two stops the JVM from
starting, and with none named it picks one that suits the container's size.
"""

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
_HEAP_MIB = "$memory * $heap_percent // 100"
_COLLECTORS = "G1", "Parallel", "Serial"
_OPTION_VARIABLES = "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"


def plan(container: Container) -> RuntimePlan:
    result = RuntimePlan(min_memory_mib=96)
    _plan_heap(container, result)
    _plan_collector(container, result)
    return result


def _plan_heap(container: Container, result: RuntimePlan) -> None:
    fixed = _last(container, _MAX_HEAP, _SIZE)
    initial = _last(container, _WITHIN_HEAP[0], _SIZE)
    upper = _last(container, ("-XX:MaxRAMPercentage=",), r"(\d+\.?\d*)")
    lower = _last(container, ("-XX:MinRAMPercentage=",), r"(\d+\.?\d*)")
    today = _mib(fixed) if fixed else _default_heap_mib(container.memory_mib, upper, lower)
    today = max(today, _mib(initial) if initial else 1)

    changes: list[tuple[str, Text | None, str]]
    if upper and not fixed and container.has_limit("memory"):  # With none, it sees the node's.
        percentage = "{{ $heap_percent }}.0"  # Java 8 refuses a whole number.
        changes = [("-XX:MaxRAMPercentage=", upper, percentage)]
        changes += [("-XX:MinRAMPercentage=", lower, percentage)]
    else:
        changes = [("-Xmx", fixed, f"{{{{ {_HEAP_MIB} }}}}m")]
    for spellings in _WITHIN_HEAP:
        if (size := _last(container, spellings, _SIZE)) and _mib(size):
            share = "" if _mib(size) >= today else f" * {int(100 * _mib(size) / today)} // 100"
            mib = f"[{_HEAP_MIB}{share}, 2] | max" if share else _HEAP_MIB
            changes.append((spellings[0], size, f"{{{{ {mib} }}}}m"))

    edits = [_edit(container, *change) for change in changes]
    if None in edits:
        fix = "to have it tuned, set -Xms and -Xmx in the container's args"
        result.notes.append(f"The JVM's heap is set where it cannot be changed; {fix}.")
        result.min_memory_mib = int(max(today * 1.25, today + 128))
        return
    result.edits += filter(None, edits)
    percent = max(round(100 * today / container.memory_mib), 1)
    low, high = min(percent, 30), max(percent, 75)
    description = "The JVM's largest heap, as a percentage of the container's memory."
    result.settings.append(
        Setting("heap_percent", description, percent, low, high, unit="%", is_heap=True)
    )
    if _flags(container, r"-Xmx(\$)") or not (fixed or container.shows_arguments("java")):
        result.notes.append("If a script or the image sets -Xmx, heap_percent has no effect.")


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
    variables=r"_?(JDK_)?JAVA_(TOOL_)?OPTIONS|(.*_)?(JAVA|JVM|CATALINA|HEAP)_(OPTS|ARGS)|SPRING_.*",
)
