"""Which containers of a Job are waited for."""

import pytest

from kubetrial import load_experiment
from kubetrial.trials.sidecars import awaited_containers
from tests.support import manifests as m
from tests.support.runs import run

PORT = {"ports": [{"containerPort": 80}]}


def awaited(containers, read="", annotations=None):
    metric = {"name": "size", "type": "log", "query": "(1)", "container": read}
    listed = [{"name": name, "image": m.BUSYBOX} | more for name, more in containers.items()]
    job = {"spec": {"template": {"metadata": {"annotations": annotations or {}}}}}
    job["spec"]["template"]["spec"] = {"containers": listed}
    source = m.experiment("shop", metrics=[metric], trial={"jobTemplate": job})
    return awaited_containers(load_experiment(source), job)


@pytest.mark.parametrize(
    ("containers", "expected"),
    [
        ({"prepare": {}, "run": {}}, {"prepare", "run"}),
        ({"cloud-sql-proxy": {}, "run": {}}, {"run"}),
        ({"sql": {"image": "gcr.io/connectors/cloud-sql-proxy:2"}, "run": {}}, {"run"}),
        ({"stub": PORT, "run": {}}, {"run"}),
        ({"download": {}, "run": PORT | {"image": "grafana/k6:1"}}, {"download", "run"}),
        ({"db": {"image": "postgres:17"}, "run": {"image": "postgres", "args": ["x"]}}, {"run"}),
        ({"proxy-client": {}}, {"proxy-client"}),
    ],
)
def test_all_but_sidecars_are_awaited(containers, expected):
    assert awaited(containers) == expected


def test_the_file_can_name_the_container_that_does_the_work():
    default = {"kubectl.kubernetes.io/default-container": "proxy"}

    assert awaited({"a": {}, "proxy": {}}, read="proxy") == {"proxy"}
    assert awaited({"a": {}, "proxy": {}}, annotations=default) == {"proxy"}


def test_a_local_trial_also_outlasts_a_helper():
    helper = {"name": "prepare", "image": "unused", "command": ["true"]}
    job = m.job("echo size=0; sleep 0.5; echo size=$SIZE", helper)

    (trial,) = run(m.local_experiment("", (7,), trial={"jobTemplate": job}), local=True).trials

    assert trial.measured == {"served": 7}
