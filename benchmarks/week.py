"""`tune` for the week, against the real HPA controller and against the VPA's formula.

    python -m benchmarks.week FILE [--seconds 360] [--peak 60]

FILE has the requests of each second, one number a line. `docs/autoscaling.md` has the method.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice, pairwise
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any

from benchmarks import harness
from kubetrial.experiments.operations.results import findings_of
from kubetrial.loads.k6 import IMAGE
from kubetrial.report.findings import Findings
from kubetrial.search.capacity.simulation import pods_wanted, simulate
from kubetrial.spec.cost import Prices
from kubetrial.spec.week import SYNC_SECONDS, Autoscaler, Behavior, ScalingRules, Week
from kubetrial.workloads.options import DEFAULT_SLOWDOWN
from tests.support import manifests, services
from tests.support.kube import Kube, eventually
from tests.support.metrics_api import SCRAPE_SECONDS, SCRAPES_KEPT, metrics_api

Object = dict[str, Any]

REQUEST, LIMIT, MEMORY_MIB = 100, 300, 32
"""Today's CPU in millicores, and its memory."""
TRIAL_SECONDS = 30
QUERY = "red+blue+green+black+white+small+large+light+heavy+wooden+steel+cotton+leather+glass"
SCRIPT = """
import http from 'k6/http';
const { names, rates, query } = JSON.parse(__ENV.PLAN);
const stages = rates.map((rate) => ({ target: Math.round(60 * rate), duration: '1s' }));
export const options = { noConnectionReuse: true, scenarios: {}, thresholds: {} };
for (const name of names) {
  options.scenarios[name] = {
    executor: 'ramping-arrival-rate', timeUnit: '1m', startRate: stages[0].target, stages,
    preAllocatedVUs: 20, maxVUs: 100, env: { NAME: name },
  };
  options.thresholds[`http_req_duration{scenario:${name}}`] = [];
  options.thresholds[`http_req_failed{scenario:${name}}`] = [];
}
export default () => { http.get(`http://${__ENV.NAME}/search?q=${query}`); };
export function handleSummary({ metrics }) {
  const figures = names.map((name) => [name, {
    p95_ms: metrics[`http_req_duration{scenario:${name}}`].values['p(95)'],
    errors_percent: 100 * metrics[`http_req_failed{scenario:${name}}`].values.rate,
  }]);
  return { stdout: JSON.stringify(Object.fromEntries(figures)) };
}
"""


@dataclass(frozen=True)
class Contender:
    """A pod's requests in millicores and MiB, and the HPA that goes with them."""

    request: int
    memory: int
    autoscaler: Autoscaler
    predicted_pods: float = 0


def means(values: Sequence[float], count: int) -> list[float]:
    """The values, compressed to that many."""
    edges = [round(index * len(values) / count) for index in range(count + 1)]
    return [fmean(values[start:end]) for start, end in pairwise(edges)]


def workload(name: str, contender: Contender, replicas: int) -> list[Object]:
    deployment, service = json.loads(
        json.dumps(services.manifests("go")).replace('"app": "search"', f'"app": "{name}"')
    )
    deployment["metadata"]["name"] = service["metadata"]["name"] = name
    deployment["spec"]["replicas"] = replicas
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container["env"] = []
    container["lifecycle"] = {"preStop": {"sleep": {"seconds": 2}}}
    container["resources"] = {
        "requests": {"cpu": f"{contender.request}m", "memory": f"{contender.memory}Mi"},
        "limits": {"cpu": f"{LIMIT}m"},
    }
    return [deployment, service]


def hpa(name: str, autoscaler: Autoscaler) -> Object:
    target = {"type": "Utilization", "averageUtilization": autoscaler.target_utilization}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": autoscaler.min_replicas,
        "maxReplicas": autoscaler.max_replicas,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        "behavior": autoscaler.to_object()["behavior"],
    }
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def start_load(kube: Kube, job: str, names: Sequence[str], rates: Sequence[float]) -> None:
    """Sends each Service the same requests, at the same time. It returns once they have begun."""
    plan = json.dumps({"names": names, "rates": [round(r, 2) for r in rates], "query": QUERY})
    container = {
        "name": "load",
        "image": IMAGE,
        "command": ["sh", "-c", 'echo "$SCRIPT" | k6 run --quiet --log-output=none -'],
        "env": [{"name": "PLAN", "value": plan}, {"name": "SCRIPT", "value": SCRIPT}],
        "resources": {"requests": {"cpu": "100m"}},
    }
    spec = {"containers": [container], "restartPolicy": "Never"}
    kube.apply(manifests.core("Pod", job, spec=spec))
    eventually(lambda: kube.get(f"pod/{job}")["status"]["phase"] != "Pending", every=0.5)


def results_of(kube: Kube, job: str) -> dict[str, Object]:
    eventually(lambda: kube.get(f"pod/{job}")["status"]["phase"] != "Running", every=2)
    return dict(json.loads(kube("logs", job)))


def write_a_days_log(file: Path, rates: Sequence[float]) -> None:
    """The traffic over and over, as an access log."""
    began, due = datetime(2025, 1, 1, tzinfo=UTC), 0.0
    with file.open("w") as log:
        for second, rate in enumerate(islice(cycle(rates), 24 * 3600)):
            count, due = divmod(due + rate, 1)
            moment = f"{began + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S +0000}"
            line = f'192.0.2.1 - - [{moment}] "GET /search?q={QUERY} HTTP/1.1" 200 900\n'
            log.write(line * int(count))


def tune(kube: Kube, today: Contender, rates: Sequence[float]) -> Findings:
    """Runs the command as a user would, on a Deployment with today's settings and its HPA."""
    kube.apply(*workload("search", today, today.autoscaler.min_replicas))
    with tempfile.TemporaryDirectory() as folder, metrics_api(kube.kubeconfig):
        os.environ["KUBETRIAL_STORE"] = f"sqlite:///{folder}/store.db"
        kube.apply(hpa("search", today.autoscaler))
        write_a_days_log(log := Path(folder, "access.log"), rates)
        kube("wait", "hpa/search", "--for=condition=ScalingActive", "--timeout=180s")
        options = ["-n", kube.namespace, f"--replay={log}", f"--duration={TRIAL_SECONDS}", "--yes"]
        subprocess.run([*harness.COMMAND, "tune", "deployment/search", *options], check=True)
        kube("delete", "deployment,service,hpa", "search")
        return findings_of("search", namespace=kube.namespace, context=None, local=False)


def holds(result: Object, today: Object) -> bool:
    slowest = today["p95_ms"] * (1 + DEFAULT_SLOWDOWN / 100)
    most_errors = today["errors_percent"] + 0.1
    return bool(result["p95_ms"] <= slowest and result["errors_percent"] <= most_errors)


def contenders_from(findings: Findings) -> dict[str, Contender]:
    """The VPA's request is 15% above the 90th percentile of a pod's CPU, and at least 25m.

    It gets our memory, so that only the CPU and the HPA make a difference.
    """
    week, today = findings.experiment.spec.week, findings.experiment.baseline
    assert week, "tune did not size for the week"
    assert today
    assert findings.recommendation, "tune gave no answer"
    answer = findings.recommendation.assignments
    cpu, memory = int(answer["cpu"]), int(answer["memory"])
    loads = simulate(week, week.autoscaler, REQUEST).loads_per_pod()
    high = quantiles(map(week.pod.millicores, loads), n=10)[-1]
    settings = {
        "today": (REQUEST, MEMORY_MIB, week.autoscaler),
        "kubetrial": (cpu, memory, week.autoscaler_for(answer, today)),
        "vpa": (max(math.ceil(1.15 * high), 25), memory, week.autoscaler),
    }
    return {
        name: Contender(cpu, memory, autoscaler, simulate(week, autoscaler, cpu).mean_pods)
        for name, (cpu, memory, autoscaler) in settings.items()
    }


def replay(
    kube: Kube, week: Week, rates: Sequence[float], contenders: Mapping[str, Contender]
) -> dict[str, Object]:
    """Runs them all under the real controller. The pods are counted every two seconds."""
    for name, each in contenders.items():
        replicas = pods_wanted(each.autoscaler, each.request, week.pod, 60 * rates[0])
        kube.apply(*workload(name, each, replicas))
    pod_seconds = dict.fromkeys(contenders, 0.0)
    with metrics_api(kube.kubeconfig):
        start_load(kube, "week", list(contenders), rates)
        last = time.monotonic()
        end, autoscalers_due = last + len(rates), last + SCRAPE_SECONDS * SCRAPES_KEPT
        while last < end:
            time.sleep(2)
            if autoscalers_due < last:  # Until now, the pods looked idle.
                autoscalers_due = math.inf
                kube.apply(*(hpa(name, each.autoscaler) for name, each in contenders.items()))
            deployments, now = kube.list("deployments"), time.monotonic()
            for deployment in deployments:
                name, replicas = deployment["metadata"]["name"], deployment["spec"]["replicas"]
                pod_seconds[name] += replicas * (min(now, end) - last)
            last = now
    results = results_of(kube, "week")
    return {name: results[name] | {"pod_minutes": pod_seconds[name] / 60} for name in contenders}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=int, default=360, help="the length of the replay")
    parser.add_argument("--peak", type=float, default=60, help="its highest requests a second")
    arguments = parser.parse_args()
    logged = [float(line) for line in arguments.file.read_text().split()]
    syncs = arguments.seconds // SYNC_SECONDS
    scale = arguments.peak / max(means(logged, syncs))
    rates = [scale * rate for rate in means(logged, syncs * SYNC_SECONDS)]
    window = ScalingRules(stabilization_window_seconds=round(300 * len(rates) / len(logged)))
    autoscaler = Autoscaler(
        min_replicas=2, max_replicas=8, target_utilization=50, behavior=Behavior(scale_down=window)
    )

    with harness.namespace() as kube:
        services.load_images(kube, "go")
        findings = tune(kube, Contender(REQUEST, MEMORY_MIB, autoscaler), rates)
        contenders = contenders_from(findings)
        assert findings.experiment.spec.week
        results = replay(kube, findings.experiment.spec.week, rates, contenders)

    print("| | CPU | Pods | Target | Pod-minutes | Predicted | Cost | p95 in ms | Errors | Holds |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    for name, each in contenders.items():
        result, autoscaler, minutes = results[name], each.autoscaler, len(rates) / 60
        measured = result["pod_minutes"]
        predicted = each.predicted_pods * minutes
        cells = (
            name,
            f"{each.request}m",
            f"{autoscaler.min_replicas} to {autoscaler.max_replicas}",
            f"{autoscaler.target_utilization}%",
            f"{measured:.1f}",
            f"{predicted:.1f} ({predicted / measured - 1:+.0%})",
            f"{measured / minutes * Prices().monthly(each.request, each.memory):.2f}",
            f"{result['p95_ms']:.1f}",
            f"{result['errors_percent']:.2f}%",
            "yes" if holds(result, results["today"]) else "no",
        )
        print(f"| {' | '.join(cells)} |")
    print(harness.machine())


if __name__ == "__main__":
    main()
