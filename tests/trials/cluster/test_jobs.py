"""When a trial's Job is done, and what is read of its output."""

import pytest

from kubetrial import KubetrialError
from tests.support import manifests as m
from tests.support.runs import Runner, run
from tests.support.webhook import mutating_webhook

FLOOD = "yes $(printf %01000d 0) | head -c 30000000"


def container(name, script):
    return {"name": name, "image": m.BUSYBOX, "command": ["sh", "-c", script]}


def with_job(kube, job):
    return m.experiment(kube.namespace, (7,), patches=[], trial={"jobTemplate": job})


@pytest.mark.long
def test_the_load_is_awaited_but_neither_a_helper_nor_an_injected_proxy_decides(kube):
    job = m.job("echo size=0; sleep 3; echo size=$SIZE")
    job["spec"]["template"]["spec"]["containers"].insert(0, container("prepare", "true"))
    injected = [{"op": "add", "path": "/spec/containers/0", "value": container("a", "sleep 999")}]

    with mutating_webhook(kube, "pods", injected):
        (trial,) = run(with_job(kube, job)).trials

    assert trial.measured == {"served": 7}


@pytest.mark.long
def test_a_value_is_read_from_a_log_that_the_kubelet_has_rotated(kube):
    job = m.job(f"sleep 3; {FLOOD}; echo; echo size=$SIZE; sleep 15")

    (trial,) = run(with_job(kube, job)).trials

    assert (trial.attempt, trial.measured) == (1, {"served": 7})


@pytest.mark.long
def test_a_value_that_is_buried_in_output_is_not_blamed_on_the_settings(kube):
    runner = Runner(with_job(kube, m.job(f"echo size=$SIZE; sleep 3; {FLOOD}; sleep 12")))

    with pytest.raises(KubetrialError, match="print its result last"):
        runner.go()

    assert [(t.reason, t.fault) for t in runner.trials] == [("LogLost", "infrastructure")]
