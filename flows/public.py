"""The kind of flow that users call.

Calling one needs no Prefect server to be set up, raises our own errors rather than Prefect's, and
works from sync and async code. Prefect stores a flow's parameters, so a subclass first turns what
it was given into references. A served or scheduled run enters the flow's body directly.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Generic, Self, TypeVar

from prefect import Flow
from prefect.client.schemas import State
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings
from prefect.states import Cancelled, Failed
from prefect.utilities.callables import get_call_parameters

from kubetrial.blocks.loading import using
from kubetrial.errors import KubetrialError, Skipped, Stopped
from kubetrial.flows.scheduled import scheduled_run, skip_if_overtaken, skipped
from kubetrial.redaction import redact
from kubetrial.server import embedded_server
from kubetrial.store import Busy
from kubetrial.waiting import Stop

R = TypeVar("R")

_outcomes: ContextVar[list[Any]] = ContextVar("outcomes")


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


def result_of(state: State[Any]) -> Any:
    """What a task returned, or the error that it reported."""
    return state.result(_sync=True)  # type: ignore[call-overload]


def conclude(
    work: Callable[[], Any],
    failure: Callable[[Any], str | None] = lambda _: None,
    blocks: Sequence[str] | None = None,
) -> Any:
    """Run a flow's body, and hand its outcome both to Prefect and straight to our caller.

    The caller thus has it even if Prefect's server is gone by then. `failure` gives the message
    for a result that should show as failed in Prefect, and yet be returned.
    """
    try:
        skip_if_overtaken()
        with using(blocks):
            outcome = work()
    except KubetrialError as error:
        if isinstance(error, Skipped | Busy) and scheduled_run():
            return skipped(str(error))
        outcome = error
    _outcomes.get([]).append(outcome)
    message = str(outcome) if isinstance(outcome, KubetrialError) else failure(outcome)
    if message is None:
        return outcome
    ending = Cancelled if isinstance(outcome, Stopped) else Failed
    return ending(message=redact(message), data=KubetrialError(redact(message)))


class PublicFlow(Flow[..., Any], Generic[R]):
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

    @contextmanager
    def _prepared(self, parameters: dict[str, Any], stop: Stop) -> Iterator[dict[str, Any]]:
        """The parameters as Prefect may store them."""
        yield parameters

    def _call(
        self,
        stop: Stop,
        *args: Any,
        return_state: bool = False,
        wait_for: Any = None,
        **kwargs: Any,
    ) -> R:
        given = get_call_parameters(self.fn, args, kwargs)
        with ExitStack() as stack:
            if blocks := given.pop("blocks", None):
                blocks = [blocks] if isinstance(blocks, str) else list(blocks)
                stack.enter_context(prefect_api(stop))
                stack.enter_context(using(blocks))
            parameters = stack.enter_context(self._prepared(given, stop))
            parameters |= {"blocks": blocks} if blocks else {}
            result: R = self._launch(parameters, stop, return_state=return_state, wait_for=wait_for)
            return result

    def _launch(
        self,
        parameters: dict[str, Any],
        stop: Stop,
        *,
        return_state: bool = False,
        wait_for: Any = None,
    ) -> Any:
        outcomes: list[Any] = []
        token = _outcomes.set(outcomes)
        try:
            with prefect_api(stop):
                state: Any = super().__call__(**parameters, return_state=True, wait_for=wait_for)
        except KubetrialError:
            raise
        except Exception as error:
            if return_state or not outcomes:
                raise KubetrialError(
                    f"Prefect could not run the flow: {error}; check PREFECT_API_URL"
                ) from error
        finally:
            _outcomes.reset(token)
        if return_state:
            return state
        if not outcomes:
            return result_of(state)
        if isinstance(outcomes[-1], KubetrialError):
            raise outcomes[-1]
        return outcomes[-1]
