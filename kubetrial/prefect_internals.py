"""Every use of something that Prefect does not promise to keep.

Nothing else may import Prefect's private modules, set its private fields or pass `_sync`.
`tests/flows/test_internals.py` holds the rest of the code to that, and has a test for each function
here, so that a release of Prefect that changes one is named by the test that fails.
"""

import ast
import logging
import re
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from kubetrial.redaction import redact

if TYPE_CHECKING:
    from prefect.deployments.runner import RunnerDeployment
    from prefect.utilities.callables import ParameterSchema

_FINISHED = re.compile(
    r"""Finished in state (\w+)\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|)(?:,? ?type=\w+)?\)"""
)
_SIGN_IN_PAGE = """<!doctype html><title>Signing in</title><script>
localStorage.setItem("prefect-password", btoa(decodeURIComponent(location.hash.slice(1))));
location.replace("/");
</script>"""


def call_sync(method: Callable[..., Any], *arguments: object) -> Any:
    """Call a method that would return a coroutine if an event loop were running, as in Jupyter."""
    return method(*arguments, _sync=True)


def set_form(deployment: "RunnerDeployment", schema: "ParameterSchema") -> None:
    """Replace the schema that Prefect has made from the flow's signature."""
    deployment._parameter_openapi_schema = schema


def is_generated_name(name: str) -> bool:
    """Whether a run's name is one that Prefect's server makes up: two words from its lists."""
    from coolname.data import config

    known: set[str] = set()
    lists: Any = config
    for entry in lists.values():
        known.update(entry.get("words", ()))
    words = name.split("-")
    return len(words) == 2 and known.issuperset(words)


def next_cron_time(expression: str) -> datetime:
    """Ask the parser that will run the schedule. Raises `ValueError` if that time never comes."""
    from prefect._vendor.croniter.croniter import croniter

    due: datetime = croniter(expression).get_next(datetime)  # type: ignore[no-untyped-call]
    return due


def lock_sqlite_at_once(url: str) -> None:
    """Have a server in this process take the write lock at the start of every transaction.

    SQLite fails a transaction at once if it read first and then finds the lock taken. Prefect turns
    that into a 503, after which its client sleeps for seconds, in most subflows.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import set_database_config

    class ImmediateSqlite(AioSqliteConfiguration):
        """Begins every transaction as one that will write."""

        def begin_transaction(  # type: ignore[override]
            self, session: Any, with_for_update: bool = False
        ) -> AbstractAsyncContextManager[Any]:
            return super().begin_transaction(session, with_for_update=True)

    set_database_config(ImmediateSqlite(connection_url=url))


def server_app(sign_in_path: str) -> Any:
    """Prefect's API and UI as an ASGI application, with its background services.

    A page at that path hands the UI the password that follows `#` in its address, which a browser
    never sends to a server. The UI keeps its password in the browser's storage.
    """
    from prefect.server.api.server import create_app
    from starlette.responses import HTMLResponse
    from starlette.routing import Route

    app = create_app(final=True)
    app.router.routes.insert(0, Route(sign_in_path, lambda request: HTMLResponse(_SIGN_IN_PAGE)))
    return app


def tidy_logs(flows: Collection[str], expected: type[Exception]) -> None:
    """Make what Prefect's engine logs for these flows fit to read. It goes by the engine's wording.

    An `expected` error loses its traceback, a final state is shown as text and not as a `repr`, and
    a task that has simply completed is not mentioned. Secrets are masked.
    """

    def tidy(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if record.exc_info and isinstance(record.exc_info[1], expected | None):
            record.exc_info = None
            if message.startswith("Engine execution exited"):
                return False
        if getattr(record, "flow_name", None) not in flows:
            return True
        record.msg, record.args = redact(message), ()
        if ended := _FINISHED.fullmatch(message):
            state, quoted = ended.groups()
            text = ast.literal_eval(quoted) if quoted else ""
            said = text if f" {state}: " in text else ": ".join(filter(None, (state, text)))
            record.msg = redact(said)
            return not (said == "Completed" and record.name == "prefect.task_runs")
        return not message.startswith("Task run failed with state")  # the next line says the same

    for name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(tidy)
