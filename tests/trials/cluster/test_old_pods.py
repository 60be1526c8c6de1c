"""A trial waits for an old pod that is stopping only if the load might still reach it."""

import pytest

from kubetrial.trials.cluster.trial.traffic import reason_to_wait
from tests.support import manifests as m
from tests.support.runs import Runner

POD = {"metadata": {"labels": {"app": "web", "track": "stable"}}}


def service(**spec):
    return m.service() | {"spec": m.service()["spec"] | spec}


@pytest.mark.parametrize(
    ("services", "load", "has_neighbours", "waits"),
    [
        ([service()], "wget http://web.shop.svc/", True, False),
        ([service()], "wget https://shop.example/", False, False),
        ([service()], "wget http://web-front/", True, True),
        ([m.service("other")], "wget http://web/", False, True),
        ([service(selector={})], "wget http://web/", False, True),
        ([service(), service(clusterIP="None")], "wget http://web/", False, True),
        ([service(publishNotReadyAddresses=True)], "wget http://web/", False, True),
    ],
    ids=["direct", "alone", "behind another", "no Service", "no selector", "headless", "published"],
)
def test_in_doubt_it_waits(services, load, has_neighbours, waits):
    assert bool(reason_to_wait(POD, services, load, has_neighbours=has_neighbours)) == waits


def test_a_pod_that_is_slow_to_stop_is_not_waited_for_and_counts_for_nothing(kube):
    stay = "until [ -e /tmp/go ]; do sleep 0.5; done"
    slow = m.workload(
        container={"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", stay]}}}}
    )
    slow["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 300
    kube.apply(slow, m.service())
    (old,) = (pod["metadata"]["name"] for pod in kube.list("pods"))
    script = f"{m.FETCH}; for i in $(seq 20); do wget -qO- http://web/; done | grep -vc size=1 |"
    metrics = [
        {"name": "strays", "type": "log", "query": r"strays=(\d+)"},
        {"name": "cores", "query": "{{ cpu_requests('app=web') }}", "optimize": False},
    ]
    job = m.job(f"{script} sed s/^/strays=/")
    runner = Runner(m.experiment(kube.namespace, (1,), trial={"jobTemplate": job}, metrics=metrics))
    serving = []

    def release(_):
        for pod in kube.list("pods", "-l", "app=web"):
            serving.append(pod["metadata"]["name"])
            kube("exec", serving[-1], "--", "touch", "/tmp/go")

    runner.hooks["collect"] = release
    (trial,) = runner.go().trials

    assert old in serving
    assert trial.measured == {"strays": 0, "cores": 0.01}
    assert trial.pod_counts[0].max == 1
