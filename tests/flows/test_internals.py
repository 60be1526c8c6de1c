"""What we use of Prefect beyond its public API. A failure here names what a release has changed."""

import asyncio
import logging
import re
import subprocess
import sys
from datetime import datetime

import pytest
from prefect import flow
from prefect.blocks.system import Secret
from prefect.deployments.runner import RunnerDeployment
from prefect.states import Completed, Failed
from prefect.utilities.callables import ParameterSchema

import kubetrial.flows  # noqa: F401  # which sets up the log filters
from kubetrial import prefect_internals as internals
from kubetrial.deployments.definitions import connected
from kubetrial.flows.public import prefect_api
from kubetrial.waiting import Stop
from tests.conftest import ROOT

PRIVATE = re.compile(r"\bprefect\.(server|_\w+|\w+\._\w+)\b|\b_sync=|_parameter_openapi_schema")


def test_no_other_module_uses_anything_private():
    folders = ("blocks", "deployments", "flows", "kubetrial", "tasks")
    files = {file for folder in folders for file in (ROOT / folder).rglob("*.py")}

    assert {f.name for f in files if PRIVATE.search(f.read_text())} == {"prefect_internals.py"}


def test_call_sync_gives_a_value_while_an_event_loop_runs(prefect):
    async def cell():
        internals.call_sync(Secret(value="a").save, "internals", True)
        loaded = internals.call_sync(Secret.load, "internals")
        return loaded.get(), internals.call_sync(Completed(data=7).result)

    with prefect_api(Stop()):
        assert asyncio.run(cell()) == ("a", 7)


@flow(name="internals")
def sample(size: int = 1):
    return size


def test_set_form_reaches_the_server(prefect):
    deployment = RunnerDeployment.from_flow(sample, "form")
    fields = {"size": {"type": "integer", "title": "Our own title"}}
    internals.set_form(deployment, ParameterSchema(properties=fields))

    with connected() as client:
        made = internals.call_sync(deployment.apply)
        stored = client.read_deployment(made).parameter_openapi_schema
        client.delete_deployment(made)

    assert stored["properties"] == fields


def test_is_generated_name_tells_prefects_names_from_peoples():
    from prefect.utilities.names import generate_slug

    assert all(internals.is_generated_name(generate_slug(2)) for _ in range(200))
    assert not any(map(internals.is_generated_name, ("nightly-check", "orders", "before the sale")))


def test_next_cron_time_knows_a_date_that_never_comes():
    assert isinstance(internals.next_cron_time("0 3 * * 1"), datetime)
    with pytest.raises(ValueError, match="next date"):
        internals.next_cron_time("0 0 31 2 *")


@pytest.mark.parametrize(
    ("name", "state", "shown"),
    [
        ("trial", Failed(message="it's\nbad"), "Failed: it's\nbad"),
        ("trial", Completed(), "Completed"),
        ("theirs", Completed(), "Finished in state Completed()"),
    ],
)
def test_tidy_logs_shows_the_states_of_our_flows_as_text(name, state, shown):
    record = logging.makeLogRecord({"msg": f"Finished in state {state}", "flow_name": name})

    assert logging.getLogger("prefect.flow_runs").filter(record)
    assert record.getMessage() == shown


_SECOND_WRITER = """
import asyncio, sqlite3, sys
from sqlalchemy import text
from prefect.server.database import provide_database_interface
from kubetrial.prefect_internals import lock_sqlite_at_once

async def read():
    database = provide_database_interface()
    async with database.session_context(begin_transaction=True) as session:
        await session.execute(text("select 1"))
        try:
            sqlite3.connect(sys.argv[1], timeout=0).execute("begin immediate")
        except sqlite3.OperationalError as error:
            print(error)
    await (await database.engine()).dispose()

lock_sqlite_at_once(f"sqlite+aiosqlite:///{sys.argv[1]}")
asyncio.run(read())
"""


@pytest.mark.long
def test_lock_sqlite_at_once_makes_even_a_reader_take_the_write_lock(tmp_path):
    command = [sys.executable, "-c", _SECOND_WRITER, tmp_path / "prefect.db"]

    assert subprocess.check_output(command, text=True) == "database is locked\n"


@pytest.mark.service
def test_server_app_has_the_api():
    code = "from kubetrial.prefect_internals import server_app; print(server_app('/in').routes)"

    assert "/api" in subprocess.check_output([sys.executable, "-c", code], text=True)
