"""Node: the heap's limit follows the memory, so it costs no trial.

V8 collects lazily until it nears `--max-old-space-size`, so a container that is smaller than that
is killed while it holds garbage. The command line beats NODE_OPTIONS. A container with no memory
limit has nothing to be killed by, so it gets no cap that it did not have.
"""

import math

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Append, Replace, Runtime, RuntimePlan

_PROGRAMS = "node|nodejs|npm|npx|pnpm|yarn"
_HEAP = r"--max[-_]old[-_]space[-_]size=(\d+)"
_HEAP_PERCENTAGE = r"--max[-_]old[-_]space[-_]size[-_]percentage=(\d+)"
_SCRIPT = r"(?<!-r)(?<!--require)(?<!--import)\s[^-\s]\S*\.[cm]?[jt]s\b"
"""What follows the script's name goes to the script, not to Node."""


def plan(container: Container) -> RuntimePlan:
    if container.memory.kept:
        return RuntimePlan()
    options, seen = container.variable("NODE_OPTIONS"), container.memory.seen
    if percentages := options.find(_HEAP_PERCENTAGE) + container.flags(_PROGRAMS, _HEAP_PERCENTAGE):
        note = "Node's heap is a percentage of the memory already."
        least = seen * 100 // max(int(percentages[-1].value), 1)
        return RuntimePlan(notes=[note], min_memory_mib=least)

    found = options.find(_HEAP) + container.flags(_PROGRAMS, _HEAP, until=_SCRIPT)
    cap = int(found[-1].value) if found else 0
    note = "Node's heap follows the resources: it is at most 75% of the memory."
    needed = min(seen, cap or seen)
    result = RuntimePlan(
        notes=[note], min_memory_mib=max(48, math.ceil(needed * 4 / 3)), cap_mib=cap
    )
    if found and found[-1].span:
        result.edits = [Replace(found[-1].span, f"{{{{ [$memory * 3 // 4, {cap}] | min }}}}")]
        result.fills_cap = True
    elif not found and not container.has_limit("memory"):
        return RuntimePlan()
    elif not found and container.can_add_to("NODE_OPTIONS"):
        result.edits = [Append("NODE_OPTIONS", "--max-old-space-size={{ $memory * 3 // 4 }}")]
    else:
        fix = "to have it tuned, set --max-old-space-size in the container's args"
        result.notes = [f"Node's heap is set where it cannot be changed; {fix}."]
        result.min_memory_mib = max(result.min_memory_mib, math.ceil(cap * 4 / 3))
    return result


RUNTIME = Runtime(
    "Node",
    plan,
    programs=_PROGRAMS,
    images=r"node|nodejs(-?\d+.*)?",
    variables="NODE_OPTIONS|NODE_ENV",
)
