"""Turning one of the core's steps into a Prefect task."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Failed

from kubetrial.errors import Fault, KubetrialError, Stopped
from kubetrial.prefect_internals import call_sync, tidy_logs
from kubetrial.redaction import redact
from kubetrial.tasks.form_fields import in_form_terms_if_served

P = ParamSpec("P")
R = TypeVar("R")


tidy_logs(
    {
        "canary",
        "check",
        "experiment",
        "fleet",
        "tune",
        "trial",
        "model-reconcile",
        "sweep",
        "sync",
        "verify",
    },
    KubetrialError,
)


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
                ending = Cancelled if isinstance(error, Stopped) else Failed
                return ending(message=redact(in_form_terms_if_served(str(error))), data=error)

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
        result: R = call_sync(state.result)
        return result
