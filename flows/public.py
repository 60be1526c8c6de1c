"""The base class of the flows that users call from Python.

Calling one needs no Prefect server to be set up, raises our own errors rather than Prefect's, and
works from sync and async code. Prefect stores a flow's parameters, so a subclass first turns what
it was given into references. A served or scheduled run enters the flow's body directly.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from functools import partial, wraps
from typing import Any, Generic, NamedTuple, Self, TypeVar

from prefect import Flow
from prefect.client.schemas import State
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings
from prefect.states import Cancelled, Failed
from prefect.utilities.callables import get_call_parameters

from kubetrial.blocks.loading import using
from kubetrial.errors import KubetrialError, Skipped, Stopped
from kubetrial.flows.scheduled import scheduled_run, skip_if_superseded, skipped
from kubetrial.prefect_internals import call_sync
from kubetrial.redaction import redact
from kubetrial.server import embedded_server
from kubetrial.store import Busy
from kubetrial.tasks.form_fields import in_form_terms_if_served
from kubetrial.waiting import Stop

R = TypeVar("R")


@contextmanager
def prefect_api(stop: Stop) -> Iterator[None]:
    """Use the configured API, or for this block only, the embedded server."""
    if (server := embedded_server()) is None:
        yield
        return
    server.wait(stop)
    settings = {PREFECT_API_URL: f"{server.url}/api", PREFECT_API_AUTH_STRING: server.password}
    with temporary_settings({key: value for key, value in settings.items() if value}):
        yield


class FailedWithResult(KubetrialError):
    """Makes a flow run show as failed in Prefect, while a Python caller still gets its result."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


def as_state(work: Callable[[], R], blocks: Sequence[str] | None = None) -> R | State[Any]:
    """Run a flow's work with those blocks, and turn our errors into the state Prefect shows."""
    try:
        skip_if_superseded()
        with using(blocks):
            return work()
    except KubetrialError as error:
        if isinstance(error, Skipped | Busy) and scheduled_run():
            return skipped(str(error))
        ending = Cancelled if isinstance(error, Stopped) else Failed
        return ending(message=redact(in_form_terms_if_served(str(error))), data=error)


class Call(NamedTuple):
    """A call from Python or the command line, split into what Prefect stores and what is run."""

    parameters: dict[str, Any]
    work: Callable[[], Any]


class PublicFlow(Flow[..., Any], Generic[R]):
    """A flow that users call like any function, from sync or async code, with no server set up."""

    python_only: frozenset[str] = frozenset()
    """Keyword arguments that Python callers may give, although the form has no such field."""

    def __call__(self, *args: Any, **kwargs: Any) -> R:  # type: ignore[override]
        """Run the flow. Called from within an `async def`, this returns an awaitable."""
        caller = inspect.currentframe()
        if caller and caller.f_back and caller.f_back.f_code.co_flags & inspect.CO_COROUTINE:
            return self.aio(*args, **kwargs)  # type: ignore[return-value]
        return self._call(Stop(), *args, **kwargs)

    async def aio(self, *args: Any, **kwargs: Any) -> R:
        """Run the flow in a thread. Cancelling this stops the flow, and waits for its clean-up."""
        stop = Stop()
        running = asyncio.ensure_future(asyncio.to_thread(self._call, stop, *args, **kwargs))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            stop.set("the run was cancelled")
            with suppress(KubetrialError):
                await running
            raise

    def with_options(self, **options: Any) -> Self:
        """Prefect's own method would return a plain flow."""
        changed = super().with_options(**options)
        changed.__class__ = type(self)
        assert isinstance(changed, type(self))
        return changed

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        """Check what the caller gave. By default Prefect may store all of it."""
        return Call(given, partial(self.fn, **given, blocks=blocks))

    def _call(
        self,
        stop: Stop,
        *args: Any,
        return_state: bool = False,
        wait_for: Any = None,
        **kwargs: Any,
    ) -> R:
        extra = {name: kwargs.pop(name) for name in self.python_only & kwargs.keys()}
        given = get_call_parameters(self.fn, args, kwargs) | extra
        with ExitStack() as stack:
            if blocks := given.pop("blocks", None):
                blocks = [blocks] if isinstance(blocks, str) else list(blocks)
                stack.enter_context(prefect_api(stop))
                stack.enter_context(using(blocks))
            call = self._prepare(given, blocks, stop)
            call.parameters.update({"blocks": blocks} if blocks else {})
            result: R = self._launch(call, stop, return_state=return_state, wait_for=wait_for)
            return result

    def _launch(
        self, call: Call, stop: Stop, *, return_state: bool = False, wait_for: Any = None
    ) -> Any:
        """Run the call as this flow. Its outcome is returned even if the server has died since."""
        outcomes: list[Any] = []

        @wraps(self.fn)
        def body(*_: Any, **__: Any) -> Any:
            ending = as_state(call.work)
            outcomes.append(ending.data if isinstance(ending, State) else ending)
            return ending

        bound = copy(self)
        bound.fn = body
        try:
            with prefect_api(stop):
                state: Any = Flow.__call__(
                    bound, **call.parameters, return_state=True, wait_for=wait_for
                )
        except KubetrialError:
            raise
        except Exception as error:
            if return_state or not outcomes:
                raise KubetrialError(
                    f"Prefect could not run the flow: {error}; check PREFECT_API_URL"
                ) from error
        if return_state:
            return state
        outcome = outcomes[-1] if outcomes else call_sync(state.result)
        if isinstance(outcome, FailedWithResult):
            return outcome.result
        if isinstance(outcome, KubetrialError):
            raise outcome
        return outcome
