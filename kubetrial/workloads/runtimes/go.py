"""Go: GOMEMLIMIT follows the memory and GOMAXPROCS the CPU, so neither costs a trial.

Go's collector knows nothing of the container's memory unless it is told, and before Go 1.25 the
scheduler runs a thread for each of the node's cores, however small the CPU limit.
"""

import re

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Append, Replace, Runtime, RuntimePlan

_MIB = {None: 2**-20, "B": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10, "TiB": 2**20}


def plan(container: Container) -> RuntimePlan:
    result = RuntimePlan()
    if not container.memory.kept:
        mib = "$memory * 9 // 10"
        if size := re.fullmatch(r"(\d+)(B|[KMGT]iB)?", container.variable("GOMEMLIMIT").value):
            result.cap_mib = max(int(int(size[1]) * _MIB[size[2]]), 1)
            mib = f"[{mib}, {result.cap_mib}] | min"
        rule = "at most 90% of the memory"
        _follow(container, result, "GOMEMLIMIT", f"{{{{ {mib} }}}}MiB", rule)
    if not container.cpu.kept:
        threads = "[($cpu + 999) // 1000, 2] | max"
        if count := re.fullmatch(r"[1-9]\d*", container.variable("GOMAXPROCS").value):
            threads = f"[{threads}, {count[0]}] | min"
        rule = "at most the cores, or 2"
        _follow(container, result, "GOMAXPROCS", f"{{{{ {threads} }}}}", rule)
    return result


def _follow(container: Container, result: RuntimePlan, name: str, template: str, rule: str) -> None:
    today = container.variable(name)
    if today.value and today.span:
        result.edits.append(Replace(today.span, template))
    elif not today.value and container.can_add_to(name):
        result.edits.append(Append(name, template))
    else:  # Usually a resourceFieldRef, which follows the resources already.
        result.notes.append(f"{name} is not a plain value in the spec, so it is left as it is.")
        return
    result.notes.append(f"{name} follows the resources: it is {rule}.")


RUNTIME = Runtime(
    "Go",
    plan,
    programs="go",
    images="golang|traefik|caddy|coredns",
    variables="GOMEMLIMIT|GOMAXPROCS|GOGC|GODEBUG|GOTRACEBACK",
)
