"""What Prefect's server knows, as its UI would ask for it."""

import httpx


class Api:
    def __init__(self, url):
        self._client = httpx.Client(base_url=f"{url}/api", timeout=60, trust_env=False)

    def post(self, path, **body):
        return self._client.post(path, json=body).raise_for_status().json()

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

    def logs(self, run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in found)

    def artifacts(self, run):
        found = self.post("/artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return "\n".join(str(artifact["data"]) for artifact in found)

    def events(self, experiment):
        wanted = {"resource": {"labels": {"kubetrial.experiment": experiment}}}
        return {event["event"] for event in self.post("/events/filter", filter=wanted)["events"]}

    def deployment(self, name):
        return next(
            iter(self.post("/deployments/filter", deployments={"name": {"any_": [name]}})), None
        )

    def start(self, deployment, **parameters):
        return self.post(f"/deployments/{deployment['id']}/create_flow_run", parameters=parameters)

    def set_state(self, run, state):
        self.post(f"/flow_runs/{run['id']}/set_state", state={"type": state})

    def ending(self, run):
        state = self._client.get(f"/flow_runs/{run['id']}").json()["state"]
        return state if state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") else None
