"""Sizing for the week, against the real HPA controller and against the VPA's formula.

    python -m benchmarks.week FILE [--seconds 360] [--peak 30]

FILE has the requests of each second, one number a line. `docs/autoscaling.md` has the method.
"""

import argparse
import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any

from benchmarks import harness
from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.usage import counters
from kubetrial.loads.k6 import IMAGE
from kubetrial.search.capacity.planning import planned
from kubetrial.search.capacity.pod_model import PodRun, fit_cpu
from kubetrial.search.capacity.simulation import pods_wanted, simulate
from kubetrial.spec.cost import Prices
from kubetrial.spec.week import SYNC_SECONDS, Autoscaler, Behavior, PodModel, ScalingRules, Week
from kubetrial.workloads.options import DEFAULT_SLOWDOWN
from tests.support import manifests, services
from tests.support.kube import Kube, eventually
from tests.support.metrics_api import SCRAPE_SECONDS, SCRAPES_KEPT, metrics_api

Object = dict[str, Any]

REQUEST, LIMIT, MEMORY_MIB = 100, 300, 32
"""Today's CPU in millicores, and the memory, which is the same for every contender."""
PODS_TRIED = (2, 4, 6)
MEASURED_SECONDS = 30
SECONDS_TO_SCHEDULE = 5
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
    """A request for CPU in millicores, and the HPA that goes with it."""

    request: int
    autoscaler: Autoscaler


def means(values: Sequence[float], count: int) -> list[float]:
    """The values, compressed to that many."""
    edges = [round(index * len(values) / count) for index in range(count + 1)]
    return [fmean(values[start:end]) for start, end in pairwise(edges)]


def workload(name: str, request: int, replicas: int) -> list[Object]:
    deployment, service = json.loads(
        json.dumps(services.manifests("go")).replace('"app": "search"', f'"app": "{name}"')
    )
    deployment["metadata"]["name"] = service["metadata"]["name"] = name
    deployment["spec"]["replicas"] = replicas
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container["env"] = []
    container["lifecycle"] = {"preStop": {"sleep": {"seconds": 2}}}
    container["resources"] = {
        "requests": {"cpu": f"{request}m", "memory": f"{MEMORY_MIB}Mi"},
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


def measure(kube: Kube, peak: float) -> tuple[PodModel, dict[int, Object]]:
    """Runs several numbers of pods under the peak, as `tune`'s trials do, but side by side."""
    names = {count: f"pods-{count}" for count in PODS_TRIED}
    kube.apply(*(obj for count, name in names.items() for obj in workload(name, 30, count)))
    pods = kube.list("pods")
    start_load(kube, "peak", list(names.values()), [peak] * (MEASURED_SECONDS + 10))
    time.sleep(3)
    with connected(Kubeconfig.load(None)) as api:
        readings = counters.sample(api, pods, MEASURED_SECONDS)
    results, runs = results_of(kube, "peak"), {}
    for count, name in names.items():
        used = [r.cpu_millicores or 0 for key, r in readings.items() if key.pod.startswith(name)]
        runs[count] = results[name] | {"millicores": fmean(used)}
    kube("delete", "deployments,services", "--all", "--wait=false")

    line = fit_cpu([PodRun(peak / count, run["millicores"]) for count, run in runs.items()])
    assert line, "the load did not move the CPU"
    pod = PodModel(
        idle_millicores=line.idle,
        millicores_per_unit=line.per_unit,
        seconds_to_help=SECONDS_TO_SCHEDULE + fmean(map(seconds_to_ready, pods)),
    )
    return pod, runs


def seconds_to_ready(pod: Object) -> float:
    ready = next(c for c in pod["status"]["conditions"] if c["type"] == "Ready")
    return harness.moment(ready["lastTransitionTime"]) - harness.moment(pod["status"]["startTime"])


def holds(result: Object, today: Object) -> bool:
    slowest = today["p95_ms"] * (1 + DEFAULT_SLOWDOWN / 100)
    most_errors = today["errors_percent"] + 0.1
    return bool(result["p95_ms"] <= slowest and result["errors_percent"] <= most_errors)


def our_answer(week: Week, runs: Mapping[int, Object]) -> Contender:
    """The cheapest plan among the numbers of pods that held, with the request that they used."""
    today_pods = pods_wanted(week.autoscaler, REQUEST, week.pod, week.trial_load)
    standard = runs[min((count for count in runs if count >= today_pods), default=max(runs))]
    week = planned(week, PODS_TRIED, today_pods, REQUEST)
    today, options = {"cpu": REQUEST, "peak_pods": today_pods}, []
    for count, run in runs.items():
        if holds(run, standard):
            settings = {"cpu": math.ceil(run["millicores"]), "peak_pods": count}
            mean_pods = float(week.derived_values(settings, today)["mean_pods"])
            contender = Contender(settings["cpu"], week.autoscaler_for(settings, today))
            options.append((mean_pods * Prices().monthly(contender.request, MEMORY_MIB), contender))
    return min(options, key=lambda option: option[0])[1]


def vpa_answer(week: Week) -> Contender:
    """15% above the 90th percentile of a pod's CPU under today's HPA, and at least 25m."""
    loads = simulate(week, week.autoscaler, REQUEST).loads_per_pod()
    high = quantiles(map(week.pod.millicores, loads), n=10)[-1]
    return Contender(max(math.ceil(1.15 * high), 25), week.autoscaler)


def replay(
    kube: Kube, week: Week, rates: Sequence[float], contenders: Mapping[str, Contender]
) -> dict[str, Object]:
    """Runs them all under the real controller. The pods are counted every two seconds."""
    for name, each in contenders.items():
        replicas = pods_wanted(each.autoscaler, each.request, week.pod, week.traffic[0])
        kube.apply(*workload(name, each.request, replicas))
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
    parser.add_argument("--peak", type=float, default=30, help="its highest requests a second")
    arguments = parser.parse_args()
    logged = [float(line) for line in arguments.file.read_text().split()]
    syncs = arguments.seconds // SYNC_SECONDS
    scale = arguments.peak / max(means(logged, syncs))
    rates = [scale * rate for rate in means(logged, syncs * SYNC_SECONDS)]
    window = ScalingRules(stabilization_window_seconds=round(300 * len(rates) / len(logged)))
    today = Autoscaler(
        min_replicas=2,
        max_replicas=8,
        target_utilization=50,
        behavior=Behavior(scale_down=window),
        metrics_seconds=SCRAPE_SECONDS * SCRAPES_KEPT,
    )

    with harness.namespace() as kube:
        services.load_images(kube, "go")
        pod, runs = measure(kube, arguments.peak)
        print(json.dumps({"pod": pod.to_object(), "at the peak": runs}), flush=True)
        week = Week(
            step_seconds=SYNC_SECONDS,
            unit="requests a second",
            traffic=tuple(means(rates, syncs)),
            trial_load=arguments.peak,
            pod=pod,
            autoscaler=today,
        )
        contenders = {
            "today": Contender(REQUEST, today),
            "kubetrial": our_answer(week, runs),
            "vpa": vpa_answer(week),
        }
        results = replay(kube, week, rates, contenders)

    print("| | CPU | Pods | Target | Pod-minutes | Predicted | Cost | p95 in ms | Errors | Holds |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    for name, each in contenders.items():
        result, autoscaler, minutes = results[name], each.autoscaler, len(rates) / 60
        measured = result["pod_minutes"]
        predicted = simulate(week, autoscaler, each.request).mean_pods * minutes
        cells = (
            name,
            f"{each.request}m",
            f"{autoscaler.min_replicas} to {autoscaler.max_replicas}",
            f"{autoscaler.target_utilization}%",
            f"{measured:.1f}",
            f"{predicted:.1f} ({predicted / measured - 1:+.0%})",
            f"{measured / minutes * Prices().monthly(each.request, MEMORY_MIB):.2f}",
            f"{result['p95_ms']:.1f}",
            f"{result['errors_percent']:.2f}%",
            "yes" if holds(result, results["today"]) else "no",
        )
        print(f"| {' | '.join(cells)} |")
    print(harness.machine())


if __name__ == "__main__":
    main()
