"""What Prefect's server knows, as its UI would ask for it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.kube import eventually
from tests.support.ports import free_port


@contextmanager
def stock_server(home):
    """The port of `prefect server start`, as a user would have it."""

    def healthy():
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{port}/api/health").is_success

    port = free_port()
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", f"--port={port}"]
    settings = {"PREFECT_HOME": str(home), "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    with subprocess.Popen(command, env=os.environ | settings, start_new_session=True) as server:
        try:
            eventually(healthy, 300, every=1)
            yield port
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def login(home):
    """The user and password that the embedded server of that KUBETRIAL_HOME has generated."""
    file = Path(home, "prefect", "password")
    return tuple(file.read_text().split(":")) if file.exists() else None


class Api:
    def __init__(self, url, auth=None):
        auth = auth or login(os.environ["KUBETRIAL_HOME"])
        self._client = httpx.Client(base_url=f"{url}/api", auth=auth, timeout=60, trust_env=False)

    def _ask(self, method, path, body=None):
        """The server answers 503 while its SQLite is locked, and expects clients to ask again."""

        def reply():
            answer = self._client.request(method, path, json=body)
            return answer.status_code != 503 and answer

        return eventually(reply, 60, every=1).raise_for_status().json()

    def post(self, path, **body):
        return self._ask("POST", path, body)

    def flow_run(self, name):
        return self.post(
            "/flow_runs/filter", flow_runs={"name": {"any_": [name]}}, sort="START_TIME_DESC"
        )[0]

    def subflows(self, parent):
        wanted = {"parent_flow_run_id": {"any_": [parent["id"]]}}
        return self.post("/flow_runs/filter", flow_runs=wanted, sort="NAME_ASC")

    def tasks(self, run):
        found = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return {task["name"]: task["state_type"] for task in found}

    def edges(self, run):
        """The arrows of the run's graph in the UI, as pairs of names."""
        graph = self._ask("GET", f"/flow_runs/{run['id']}/graph-v2")
        nodes = dict(graph["nodes"])
        return {(nodes[p["id"]]["label"], n["label"]) for n in nodes.values() for p in n["parents"]}

    def logs(self, run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in found)

    def artifacts(self, run):
        found = self.post("/artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return "\n".join(str(artifact["data"]) for artifact in found)

    def runs_of(self, deployment, *states):
        wanted = {"deployment_id": {"any_": [deployment["id"]]}}
        found = self.post("/flow_runs/filter", flow_runs=wanted, sort="EXPECTED_START_TIME_ASC")
        return [run for run in found if run["state_name"] in states]

    def events(self, experiment):
        wanted = {"resource": {"labels": {"kubetrial.experiment": experiment}}}
        return {event["event"] for event in self.post("/events/filter", filter=wanted)["events"]}

    def deployment(self, name):
        return next(
            iter(self.post("/deployments/filter", deployments={"name": {"any_": [name]}})), None
        )

    def start(self, deployment, **parameters):
        return self.post(f"/deployments/{deployment['id']}/create_flow_run", parameters=parameters)

    def backfill(self, deployment, start, end):
        span = {"start_time": start.isoformat(), "end_time": end.isoformat()}
        self.post(f"/deployments/{deployment['id']}/schedule", **span)

    def set_state(self, run, state):
        self.post(f"/flow_runs/{run['id']}/set_state", state={"type": state})

    def ending(self, run):
        state = self._ask("GET", f"/flow_runs/{run['id']}")["state"]
        return state if state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") else None
