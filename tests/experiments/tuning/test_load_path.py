"""The experiments for a worker and for a data store, once it is known how load reaches them."""

import json

import pytest

from kubetrial.errors import InputError
from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.load_path import LoadPath
from kubetrial.loads.queue import Queue
from kubetrial.trials.cluster.sandbox.cloners import CLONERS
from kubetrial.trials.cluster.sandbox.clones import CloneSource, Server
from kubetrial.trials.load_evidence import why_nothing_was_timed
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from tests.support import manifests as m
from tests.workloads.support import service, workload

QUEUE = LoadPath(queue=Queue("redis", 6379, m.BUSYBOX))
SECRET = [{"secretRef": {"name": "broker"}}]


def worker_experiment(**options):
    worker = Workload(workload(readinessProbe=None, envFrom=SECRET))
    return compose(worker, WorkloadOptions(**options), copy=True, path=QUEUE).experiment()


def containers_of(experiment):
    return experiment.trial.job_template["spec"]["template"]["spec"]["containers"]


def test_a_backlog_is_bounded_by_waiting_time_and_throughput():
    experiment = worker_experiment(max_slowdown=25)
    metrics = {metric.name: metric for metric in experiment.spec.metrics}
    assert (metrics["waiting_ms"].max_increase, metrics["jobs_per_second"].max_decrease) == (25, 20)
    assert not any(metric.optional for metric in metrics.values())
    (watcher,) = containers_of(experiment)
    assert watcher["envFrom"] == SECRET


def test_a_job_need_only_enqueue_but_something_must_be_timed(tmp_path):
    job = m.core("Job", "load", **m.job("enqueue")) | {"apiVersion": "batch/v1"}
    (file := tmp_path / "job.json").write_text(json.dumps(job))
    experiment = worker_experiment(job=str(file))

    assert [each["name"] for each in containers_of(experiment)] == ["kubetrial-queue", "load"]
    assert all(metric.optional for metric in experiment.spec.metrics if metric.type == "log")
    assert why_nothing_was_timed(experiment, ["cost", "waiting_ms"]) is None
    assert "printed no figure" in why_nothing_was_timed(experiment, ["cost"])


def test_a_data_stores_requests_go_to_its_application_and_its_replicas_stay():
    store = workload(name="db", readinessProbe=None)
    store["metadata"]["name"] = "db"
    path = LoadPath(application=Workload(workload(), [service()]))
    options = WorkloadOptions(path="/orders", container="db")
    experiment = compose(Workload(store), options, copy=True, path=path).experiment()

    assert [parameter.name for parameter in experiment.spec.parameters] == ["cpu", "memory"]
    assert experiment.trial.load.is_indirect
    assert "http://web:80/orders, through a clone of" in experiment.trial.load.description
    assert experiment.spec.metrics[0].cost.pods[0].count == 4


def test_a_server_on_trial_takes_the_trials_resources_and_refuses_any_other_change():
    today = workload()
    spec = today["spec"]["template"]["spec"]
    pod = m.core("Pod", "web-0", spec=spec)
    source = CloneSource(service(), pod, today, Server(CLONERS["redis"], spec["containers"][0], 1))

    smaller = workload(resources={"requests": {"memory": "64Mi"}})
    (container,) = source.on_trial(smaller)["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["requests"] == {"cpu": "500m", "memory": "64Mi"}
    assert spec["containers"][0]["resources"]["requests"]["memory"] == "1Gi"
    with pytest.raises(InputError, match="no other change"):
        source.on_trial(workload(args=["--maxmemory", "1mb"]))
