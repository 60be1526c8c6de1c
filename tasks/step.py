"""Turning one of the core's steps into a Prefect task."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.states import Failed

from kubetrial.errors import Fault, KubetrialError
from kubetrial.redaction import redact

P = ParamSpec("P")
R = TypeVar("R")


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


class Step(Generic[P, R]):
    """A function that runs as a Prefect task within a flow run, and as itself anywhere else.

    The task reports our own errors without a traceback, and then raises them to the flow. It is
    never cached: under a flow that persists results, it would be skipped the second time. Retries
    and timeouts are the core's, as Prefect's timeouts do not bound work in threads.
    """

    def __init__(self, work: Callable[P, R], run_name: str = "") -> None:
        @wraps(work)
        def reported(*args: P.args, **kwargs: P.kwargs) -> Any:
            try:
                return work(*args, **kwargs)
            except KubetrialError as error:
                if isinstance(error, Fault) and error.logs:
                    get_run_logger().info("Last output:\n%s", error.logs)
                return Failed(message=redact(str(error)), data=error)

        self._work = work
        self._task: Any = Task(
            reported,
            name=work.__name__,
            task_run_name=run_name or work.__name__,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=0,
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.after(None, *args, **kwargs)

    def after(self, upstream: object, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call it, with an edge in Prefect's graph from the task that returned `upstream`."""
        if FlowRunContext.get() is None:
            return self._work(*args, **kwargs)
        state = self._task(*args, **kwargs, return_state=True, wait_for=[upstream])
        result: R = state.result(_sync=True)
        return result
