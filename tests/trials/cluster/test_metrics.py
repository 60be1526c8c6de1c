"""Metrics read from a real cluster, from outside it."""

import pytest

from tests.support import manifests as m
from tests.support.runs import run

GUARDED = """
trap 'exit 0' TERM
mkdir /tmp/www && echo '{"secret": 7}' > /tmp/www/index.html
echo '/:user:hunter22' > /tmp/httpd.conf
httpd -p 8080 -h /tmp/www -c /tmp/httpd.conf
sleep 10000 & wait
"""


def test_services_and_objects_are_read(kube):
    guarded = m.workload(name="guarded", container={"command": ["sh", "-c", GUARDED]})
    token = m.core("Secret", "token", stringData={"header": "Basic dXNlcjpodW50ZXIyMg=="})
    kube.apply(m.workload(replicas=2), m.service(), guarded, m.service("guarded"), token)
    web, size = {"matchLabels": {"app": "web"}}, {"type": "jsonpath", "query": "{.size}"}
    header = {
        "name": "Authorization",
        "valueFrom": {"secretKeyRef": {"name": "token", "key": "header"}},
    }
    metrics = {
        "selected": size | {"selector": web, "port": "http", "path": "/stats.json"},
        "short": size | {"url": "http://web/stats.json"},
        "full": size | {"url": f"http://web.{kube.namespace}.svc.cluster.local:80/stats.json"},
        "guarded": {
            "type": "jsonpath",
            "query": "{.secret}",
            "url": "http://guarded/",
            "headers": [header],
        },
        "pods": {
            "type": "pods",
            "selector": web,
            "query": '{{ resource_requests(pods, "cpu=1") }}',
        },
        "replicas": {
            "query": "{{ target.status.readyReplicas }}",
            "target": {"kind": "Deployment", "name": "web"},
        },
        "local": {"type": "local", "query": "{{ values.size | int * 2 }}"},
    }

    (trial,) = run(
        m.experiment(kube.namespace, (3,), metrics=[{"name": n, **f} for n, f in metrics.items()])
    ).trials

    assert trial.measured == {
        "selected": 3,
        "short": 3,
        "full": 3,
        "guarded": 7,
        "pods": 20,
        "replicas": 2,
        "local": 6,
    }


def test_a_reply_that_is_not_200_is_a_failure_and_never_a_number(kube):
    kube.apply(m.workload(), m.service())
    metric = {"name": "size", "type": "jsonpath", "query": "{.size}", "url": "http://web/absent"}

    (trial,) = run(m.experiment(kube.namespace, (3,), metrics=[metric])).trials

    assert (trial.reason, trial.values) == ("MetricFailed", ())
    assert "404" in trial.message


PUSHED = """
apiVersion: redskyops.dev/v1beta1
kind: Experiment
metadata: {name: pushed, namespace: NAMESPACE}
spec:
  optimization: [{name: experimentBudget, value: "2"}]
  parameters: [{name: size, min: 1, max: 9}]
  metrics:
    - {name: output, type: prometheus, query: scalar(output), errorQuery: scalar(output) / 10}
    - name: by-old-name
      type: prometheus
      url: http://redsky-default-prometheus.default.svc.cluster.local:9090
      query: 'scalar(output{job="trialRun", instance="{{ .Trial.Name }}"})'
  trialTemplate:
    spec:
      setupTasks: [{name: monitoring, args: [prometheus, $(MODE)]}]
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: push
                  image: busybox:1.36
                  command: [sh, -c]
                  args:
                    - echo "output $SIZE" > /tmp/m && wget -qO- --post-file /tmp/m $PUSHGATEWAY_URL
"""


@pytest.mark.long
def test_each_trial_reads_its_own_push_from_the_built_in_prometheus(kube):
    before = kube.snapshot()

    trials = run(PUSHED.replace("NAMESPACE", kube.namespace)).trials

    sizes = [trial.assignments["size"] for trial in trials]
    assert [t.measured for t in trials] == [{"output": size, "by-old-name": size} for size in sizes]
    assert trials[0].values[0].error == pytest.approx(sizes[0] / 10)
    assert kube.snapshot() == before


@pytest.mark.long
def test_the_resource_helpers_need_no_kube_state_metrics(kube):
    limits = {"cpu": "100m", "memory": "32Mi"}
    busy = {
        "command": ["sh", "-c", "while :; do :; done"],
        "readinessProbe": None,
        "resources": {"limits": limits},
    }
    kube.apply(m.workload(container=busy))
    helpers = ("cpu_requests", "memory_requests", "cpu_utilization", "memory_utilization")
    metrics = [
        {"name": h, "type": "prometheus", "query": f'{{{{ {h}("app=web") }}}}'} for h in helpers
    ]
    trial = {
        "jobTemplate": {},
        "approximateRuntime": 15,
        "setupTasks": [{"name": "monitoring", "helmChart": "../prometheus"}],
    }

    (done,) = run(
        m.experiment(kube.namespace, (1,), patches=[], metrics=metrics, trial=trial),
        allow_cluster_roles=True,
    ).trials

    assert (done.measured["cpu_requests"], done.measured["memory_requests"]) == (0.1, 32 * 2**20)
    assert 20 < done.measured["cpu_utilization"] < 150
    assert 0 < done.measured["memory_utilization"] < 100
    assert kube.get(f"clusterrole/kubetrial-prometheus-{kube.namespace}") is None
