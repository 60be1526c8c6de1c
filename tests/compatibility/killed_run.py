"""A run that was killed in its third trial: making one, saving it, and loading it elsewhere.

What is saved is the release's own text, with placeholders for what differs from one cluster,
namespace or checkout to the next. Loading fills those in, and moves every time so that the kill was
a minute ago: the Lease has then lapsed, whatever today's date is.
"""

import hashlib
import json
import re
import socket
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.command import background, trials
from tests.support.kube import eventually

APP = Path(__file__).with_name("app.yaml")
EXPERIMENT = Path(__file__).with_name("experiment.yaml")
JOB = "job/tune-003"

_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d")
_SET_BY_THE_SERVER = ("creationTimestamp", "generation", "resourceVersion", "uid")


def run_command(kube):
    return "run", EXPERIMENT, "-n", kube.namespace, "--confirm=0"


def install_app(kube):
    kube("create", "-f", APP)
    kube("rollout", "status", "deployment/web", "--timeout=120s")


def run_and_kill(kube, **environment):
    """Run the experiment, and send SIGKILL while the third trial's Job is running."""
    with background(*run_command(kube), **environment) as run:

        def job_is_running():
            assert run.process.poll() is None, run.output
            return (kube.get(JOB) or {}).get("status", {}).get("ready")

        eventually(job_is_running, 240, every=0.5)
        run.kill()


def let_the_job_finish(kube):
    kube("exec", "deployment/web", "--", "touch", "/tmp/go")


def save(folder, kube, store, **environment):
    """Write the store, the cluster's objects, and the trials as the release prints them."""
    with closing(sqlite3.connect(store)) as database:
        dump = "\n".join(database.iterdump())
    names = ("deployment/web", "lease/kubetrial", "configmap/extra", JOB)
    files = {
        "store.sql": dump,
        "objects.json": _one_a_line([_as_submitted(kube.get(name)) for name in names]),
        "trials.json": _one_a_line(trials("tune", **environment)),
    }
    for name, text in files.items():
        for placeholder, value in _particulars(kube).items():
            text = text.replace(value, placeholder)
        text = re.sub(rf'("host": "| on ){re.escape(socket.gethostname())}"', r'\1elsewhere"', text)
        (folder / name).write_text(text + "\n")


def load(folder, kube, store):
    """Put a saved run into a namespace that has the application. Returns its trials."""
    particulars = _particulars(kube)
    _, lease, *_ = json.loads((folder / "objects.json").read_text())
    killed_at = datetime.fromisoformat(lease["spec"]["renewTime"])
    shift = timedelta(seconds=int((datetime.now(UTC) - killed_at).total_seconds()) - 60)

    def read(name):
        text = (folder / name).read_text()
        for placeholder, value in particulars.items():
            text = text.replace(placeholder, value)
        return _TIME.sub(lambda t: (datetime.fromisoformat(t[0]) + shift).isoformat(t[1]), text)

    with closing(sqlite3.connect(store)) as database:
        database.executescript(read("store.sql"))
    deployment, *created = json.loads(read("objects.json"))
    kube("replace", "-f", "-", stdin=json.dumps(deployment))
    kube.await_new_pod("web")
    kube.apply(*created)
    return json.loads(read("trials.json"))


def _particulars(kube):
    server = kube("config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}")
    uid = kube.get("deployment/web")["metadata"]["uid"]
    owner = "tune." + hashlib.sha256(f"{kube.namespace}/tune".encode()).hexdigest()[:8]
    return {
        "<server>": server,
        "<namespace>": kube.namespace,
        "<uid>": uid,
        "<owner>": owner,
        "<directory>": str(EXPERIMENT.parent),
    }


def _as_submitted(obj):
    """The object without what the server added, and would refuse to be given."""
    obj.pop("status", None)
    for field in _SET_BY_THE_SERVER:
        obj["metadata"].pop(field, None)
    if obj["kind"] == "Job":
        del obj["spec"]["selector"]
        for metadata in (obj["metadata"], obj["spec"]["template"]["metadata"]):
            labels = metadata["labels"].items()
            metadata["labels"] = {k: v for k, v in labels if not k.endswith("controller-uid")}
    return obj


def _one_a_line(items):
    return "[\n" + ",\n".join(map(json.dumps, items)) + "\n]"
