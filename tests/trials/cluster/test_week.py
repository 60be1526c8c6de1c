"""`tune` on an autoscaled service, from a day of its access log."""

import json
import math
from datetime import UTC, datetime, timedelta

import pytest

from kubetrial.experiments.run import ExperimentRun
from kubetrial.experiments.tuning.steps import Tuning, TuningRequest
from kubetrial.flows.experiment import run_and_restore
from kubetrial.flows.trial import trial_steps
from kubetrial.report.page import as_html
from kubetrial.trials.events import Events
from kubetrial.waiting import Stop
from kubetrial.workloads.options import WorkloadOptions
from tests.support import light
from tests.support.command import kubetrial
from tests.support.metrics_api import metrics_api

CPU = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}
HPA = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "metadata": {"name": "web"},
    "spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "minReplicas": 2,
        "maxReplicas": 4,
        "metrics": [{"type": "Resource", "resource": CPU}],
    },
}


def a_days_log(file):
    """It has 4 requests a second around noon, and next to none at night."""
    began, lines = datetime(2025, 1, 1, tzinfo=UTC), []
    for minute in range(24 * 60):
        count = 1 + round(239 * math.sin(math.pi * minute / 1440) ** 40)
        for number in range(count):
            time = began + timedelta(minutes=minute, seconds=60 * number / count)
            request = '"GET /cgi-bin/work?10000 HTTP/1.1" 200 9'
            lines.append(f"192.0.2.1 - - [{time:%d/%b/%Y:%H:%M:%S +0000}] {request}\n")
    file.write_text("".join(lines))
    return str(file)


def run_here(plan):
    """The experiment flow's code, without Prefect."""
    run_and_restore(ExperimentRun(plan, Stop(), Events(print)), trial_steps)


@pytest.mark.long
@pytest.mark.alone
def test_trials_hold_the_hpa_at_the_peak_and_the_answer_sets_it_for_the_week(kube, tmp_path):
    """The proof needs the CPU of a request to stay within 15%, which it does not on a busy node."""
    web, service = light.app(cpu="100m")
    del web["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
    options = WorkloadOptions(
        replay=(a_days_log(tmp_path / "access.log"),), duration=10, max_latency=20000, parallel=1
    )
    tuning = Tuning(TuningRequest(workload="deploy/web", namespace=kube.namespace, options=options))
    kube.apply(web, service, HPA)
    with metrics_api(kube.kubeconfig):
        kube("wait", "hpa/web", "--for=condition=ScalingActive", "--timeout=180s")
        assert tuning.week
    kube("scale", "deploy/web", "--replicas=0")  # which leaves the node to the copies

    tuning.calibrate(run_here, print)
    run_here(tuning.plan)

    findings, verdict = tuning.findings(), tuning.verdict()
    print(verdict.as_markdown())
    assert "<h2>The week</h2>" in as_html(findings)
    week = findings.experiment.spec.week
    assert week.trial_load == pytest.approx(240, rel=0.1)
    for trial in findings.trials:
        (counts,) = trial.pod_counts
        assert counts.min == counts.max == trial.assignments["peak_pods"]
    baseline, answer = findings.trials[0], findings.recommendation
    (used,) = baseline.usage
    assert baseline.measured["peak_utilization"] < 1.6 * used.cpu_millicores  # of 100m
    assert baseline.measured["cost"] == pytest.approx(week.mean_pods_today * (1.7 + 0.375))
    assert verdict.proven
    assert answer.values["cost"].mean < baseline.measured["cost"]
    assert all(trial.broken_metric != "peak_utilization" for trial in findings.trials)
    assert "With one pod lost" in " ".join(verdict.capacity)

    printed = kubetrial("promote", "web", "-n", kube.namespace, "--json").stdout
    values = findings.experiment.values_for(answer.assignments)
    assert values["max_replicas"] * answer.assignments["cpu"] >= 4 * 100
    assert f'"maxReplicas": {values["max_replicas"]}' in json.dumps(json.loads(printed))
