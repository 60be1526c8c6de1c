"""uvicorn: the number of workers.

The command line beats UVICORN_WORKERS, which beats WEB_CONCURRENCY.
"""

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Runtime, RuntimePlan
from kubetrial.workloads.runtimes.workers import plan_workers, variables_named


def plan(container: Container) -> RuntimePlan:
    if container.flags(RUNTIME.programs, r"(?<!\S)(--reload)(?!\S)"):
        return RuntimePlan(
            notes=["uvicorn has one worker, whatever it is told, while --reload is set."]
        )
    found = [
        *variables_named(container, "WEB_CONCURRENCY"),
        *variables_named(container, "UVICORN_WORKERS"),
        *container.flags(RUNTIME.programs, r"""(?<!\S)--workers[=\s]\s*["']?([^\s"';]+)"""),
    ]
    known = container.shows_arguments(RUNTIME.programs)
    return plan_workers(container, "uvicorn", found, defaults=known)


RUNTIME = Runtime(
    "uvicorn", plan, programs="uvicorn|fastapi", images=".*uvicorn.*", variables="UVICORN_.*"
)
