"""What all of our tasks have in common."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.states import Failed

from kubetrial.errors import Fault, KubetrialError
from kubetrial.redaction import redact

P = ParamSpec("P")


def _without_our_tracebacks(record: logging.LogRecord) -> bool:
    """Prefect logs a traceback with every failure, and our messages already say it all."""
    if record.exc_info and isinstance(record.exc_info[1], KubetrialError | None):
        record.exc_info = None
        return not record.getMessage().startswith("Engine execution exited")
    return True


def _unless_routine(record: logging.LogRecord) -> bool:
    """A trial's log would otherwise be mostly this line, once for each task."""
    ours = getattr(record, "flow_name", None) == "trial"
    return not (ours and record.getMessage() == "Finished in state Completed()")


for _name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_our_tracebacks)
logging.getLogger("prefect.task_runs").addFilter(_unless_routine)


def step(work: Callable[P, Any]) -> Task[P, Any]:
    """Make a task that always runs, and that reports an expected failure without a traceback.

    Under a flow that persists results, a task would inherit caching and be skipped the second time.
    Retries and timeouts are the core's, as Prefect's timeouts do not bound work in threads.
    """

    @wraps(work)
    def reported(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            return work(*args, **kwargs)
        except KubetrialError as error:
            if isinstance(error, Fault) and error.logs:
                get_run_logger().info("Last output:\n%s", error.logs)
            return Failed(message=redact(str(error)), data=error)

    name = work.__name__
    return Task(
        reported,
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=0,
    )
