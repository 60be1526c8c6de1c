"""Node: the heap's limit follows the memory, so it costs no trial.

V8 collects lazily until it nears `--max-old-space-size`, so a container that is smaller than that
is killed while it holds garbage. The command line beats NODE_OPTIONS.
"""

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Append, Replace, Runtime, RuntimePlan

_HEAP = r"--max[-_]old[-_]space[-_]size=(\d+)"
_HEAP_PERCENTAGE = r"--max[-_]old[-_]space[-_]size[-_](percentage)"
_SCRIPT = r"(?<!-r)(?<!--require)(?<!--import)\s[^-\s]\S*\.[cm]?[jt]s\b"
"""What follows the script's name goes to the script, not to Node."""


def plan(container: Container) -> RuntimePlan:
    options = container.variable("NODE_OPTIONS")
    if options.find(_HEAP_PERCENTAGE) or container.flags(RUNTIME.programs, _HEAP_PERCENTAGE):
        return RuntimePlan(notes=["Node's heap is a percentage of the memory already."])
    found = options.find(_HEAP) + container.flags(RUNTIME.programs, _HEAP, until=_SCRIPT)
    edit: Replace | Append
    if found and found[-1].span:
        edit = Replace(
            found[-1].span, f"{{{{ [$memory * 3 // 4, {int(found[-1].value)}] | min }}}}"
        )
    elif not found and container.can_add_to("NODE_OPTIONS"):
        edit = Append("NODE_OPTIONS", "--max-old-space-size={{ $memory * 3 // 4 }}")
    else:
        fix = "to have it tuned, set --max-old-space-size in the container's args"
        return RuntimePlan(notes=[f"Node's heap is set where it cannot be changed; {fix}."])
    note = "Node's heap follows the resources: it is at most 75% of the memory."
    return RuntimePlan(edits=[edit], notes=[note], min_memory_mib=48)


RUNTIME = Runtime(
    "Node",
    plan,
    programs="node|nodejs|npm|npx|pnpm|yarn",
    images=r"node|nodejs(-?\d+.*)?",
    variables="NODE_OPTIONS|NODE_ENV",
)
