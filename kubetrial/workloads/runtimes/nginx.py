"""nginx: the number of workers follows the CPU, so it costs no trial.

`worker_processes auto` counts the node's cores, not the container's. One worker keeps a core busy,
so any more only take memory.
"""

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Append, Replace, Runtime, RuntimePlan

_WORKERS = r"""(?<!\w)worker_processes\s+["']?(auto|\d+)["']?\s*;"""
_AUTOTUNE = "NGINX_ENTRYPOINT_WORKER_PROCESSES_AUTOTUNE"
"""Has the official image's entrypoint write the CPU limit's cores into its own nginx.conf."""


def plan(container: Container) -> RuntimePlan:
    if container.cpu.kept:
        return RuntimePlan()
    note = "nginx's workers follow the resources: there is at most one for each core."
    named = container.flags("nginx|openresty", r"""\s-c\s*["']?([^\s"';]+)""")
    config = container.file(named[-1].value if named else "/etc/nginx/nginx.conf")
    texts = [container.command, *([config] if config else container.files.values())]
    found = [workers for text in texts for workers in text.find(_WORKERS)]
    if found and found[0].span:
        cores = "($cpu + 999) // 1000"
        count = cores if found[0].value == "auto" else f"[{cores}, {int(found[0].value)}] | min"
        return RuntimePlan(edits=[Replace(found[0].span, f"{{{{ {count} }}}}")], notes=[note])
    if config or container.variable(_AUTOTUNE).value:
        return RuntimePlan()  # It has one worker, or they follow the CPU already.
    uses_entrypoint = not (named or container.spec.get("command"))
    if uses_entrypoint and container.has_limit("cpu") and container.can_add_to(_AUTOTUNE):
        return RuntimePlan(edits=[Append(_AUTOTUNE, "1")], notes=[note])
    fix = "to have them tuned, mount nginx.conf from a ConfigMap"
    return RuntimePlan(notes=[f"nginx's workers are set in the image; {fix}."])


RUNTIME = Runtime(
    "nginx",
    plan,
    programs="nginx|openresty",
    images="nginx|nginx-unprivileged|openresty",
    variables="NGINX_ENTRYPOINT_.*",
)
