"""`tune` on each reference service, against a soak, KRR's and the VPA's formulas, and a grid.

    python -m benchmarks.tune [SERVICE...] [--lower-limits] [--steps rivals grid soak]

`docs/tune.md` has the method and the results.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

from benchmarks import harness
from kubetrial.experiments.operations.results import findings_of
from kubetrial.experiments.tuning.steps import Proposal, Tuning, TuningRequest
from kubetrial.flows import run_experiment
from kubetrial.spec import Experiment, Parameter
from kubetrial.spec.objects import Object, dig, parse_quantity
from kubetrial.workloads.options import WorkloadOptions
from tests.support import services
from tests.support.kube import Kube
from tests.support.metrics_api import metrics_api

Settings = dict[str, Any]
Trial = dict[str, Any]

LOAD_SECONDS = 30
GRID_STEP = 0.85
MEMORY_MARGIN = 1.15
_USED = {"cpu": "cpuMillicores", "memory": "peakMemoryMiB"}
_OUR_MARGINS = ("cpu_used_percent", "memory_used_percent")


def krr(container: Object, used: dict[str, float], containers: int, floors: bool) -> Settings:
    """The load is steady, so the mean of CPU use stands for each rival's percentile of it."""
    cpu = math.ceil(max(used["cpu"], 10 if floors else 1))
    memory = math.ceil(max(1.15 * used["memory"], 100 if floors else 1))
    size = f"{memory}Mi"
    return {"cpu": f"{cpu}m", "cpu_limit": "none", "memory": size, "memory_limit": size}


def vpa(container: Object, used: dict[str, float], containers: int, floors: bool) -> Settings:
    """Its floors are for the pod, and its limits keep their ratio to the requests."""
    settings = {}
    for resource, floor, unit in (("cpu", 25, "m"), ("memory", 250, "Mi")):
        request = math.ceil(max(1.15 * used[resource], floor / containers if floors else 1))
        settings[resource] = f"{request}{unit}"
        today = dig(container, "resources", "requests", resource)
        if today and (limit := dig(container, "resources", "limits", resource)):
            ratio = parse_quantity(limit) / parse_quantity(today)
            settings[f"{resource}_limit"] = f"{math.ceil(request * ratio)}{unit}"
    return settings


RIVALS = {
    "KRR": partial(krr, floors=True),
    "KRR with no floors": partial(krr, floors=False),
    "VPA": partial(vpa, floors=True),
    "VPA with no floors": partial(vpa, floors=False),
}


def kubetrial(*arguments: str) -> str:
    return subprocess.check_output([*harness.COMMAND, *arguments], text=True)


class Service:
    """One reference service in a namespace of its own, and the trials that are run on it."""

    def __init__(self, name: str, kube: Kube, *, lower_limits: bool) -> None:
        self.name, self.kube, self.lower_limits = name, kube, lower_limits
        folder, self.workload = services.SERVICES / name, services.WORKLOADS[name]
        tool, file = ("job", "load.yaml") if name == "postgres" else ("k6", "load.js")
        self.load: dict[str, Any] = {tool: str(folder / file)}
        self.target = (self.workload, "-n", kube.namespace, f"--{tool}", str(folder / file))
        self.main = self.workload.partition("/")[2]

    @cached_property
    def experiment(self) -> Experiment:
        """The one that `tune` has run."""
        findings = findings_of(self.main, namespace=self.kube.namespace, context=None, local=False)
        return findings.record.definition

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.experiment.spec.parameters}

    def history(self, container: str) -> dict[str, float]:
        """All that `tune` saw of today's settings: the live pods, and the baseline's runs."""
        seen = {resource: [0.0] for resource in _USED}
        for floor in self.experiment.spec.scope.floors:
            if floor.container == container:
                seen[floor.resource].append(floor.used)
        for trial in self.trials():
            if trial["assignments"] != self.experiment.baseline:
                continue
            for usage in trial["usage"] or ():
                for resource, field in _USED.items():
                    if usage["container"] == container and usage[field] is not None:
                        seen[resource].append(usage[field])
        return {resource: max(amounts) for resource, amounts in seen.items()}

    def checking(self, settings: tuple[str, ...] = ()) -> Tuning:
        """The steps of a `check` of these settings, which need no evidence for a lower limit."""
        request = TuningRequest(
            workload=self.workload,
            namespace=self.kube.namespace,
            options=WorkloadOptions(lower_limits=True, **self.load),
            proposal=Proposal(settings) if settings else None,
        )
        return Tuning(request)

    def trials(self) -> list[Trial]:
        return list(json.loads(kubetrial("trials", self.main, "--json")))

    def attempt(self, settings: Settings) -> Trial:
        """One more trial, under the same load and bounds. Latency gets a second chance."""
        for _ in range(2):
            run_experiment(self.experiment, assignments=[settings], confirm=0)
            if (trial := self.trials()[-1])["reason"] != "MetricBound":
                break
        return trial

    def allowed(self, name: str, amount: float) -> int:
        """The least value of a parameter that is not below the amount."""
        low, step = self.parameters[name].min, self.parameters[name].step or 1
        value = low + max(math.ceil((amount - low) / step), 0) * step
        return int(min(value, self.parameters[name].max))


def tune(service: Service) -> dict[str, Any]:
    before, began = service.kube.snapshot(), time.monotonic()
    options = ["--yes", "--json", *(["--lower-limits"] if service.lower_limits else [])]
    best = json.loads(kubetrial("tune", *service.target, *options))["recommendation"]
    return {
        "minutes": round((time.monotonic() - began) / 60, 1),
        "runs": len(service.trials()),
        "soaks": sum(trial["role"] == "soak" for trial in service.trials()),
        "verdict": best["verdict"],
        "untouched": service.kube.snapshot() == before,
        "settings": best["assignments"],
        "cost": [best[which]["cost"]["mean"] for which in ("baseline", "values")],
        "p95_ms": [best[which]["p95_ms"]["mean"] for which in ("baseline", "values")],
    }


def rivals(service: Service, _: dict[str, Any]) -> dict[str, Any]:
    """Each formula's answer from our history, tried as it would be deployed.

    It must keep the bounds on latency and errors, as ours must. Our margins over use are our own
    choice, so they do not bind it.
    """
    containers = service.checking().workload.template["spec"]["containers"]
    results = {}
    for rival, formula in RIVALS.items():
        settings = []
        for container in containers:
            is_main = container["name"] == service.main or len(containers) == 1
            prefix = "" if is_main else f"{container['name']}_"
            answer = formula(container, service.history(container["name"]), len(containers))
            settings += [f"{prefix}{name}={value}" for name, value in answer.items()]
        results[rival] = {"settings": settings, **deployed_as_given(service, tuple(settings))}
    return results


def deployed_as_given(service: Service, settings: tuple[str, ...]) -> dict[str, Any]:
    experiment = service.checking(settings).plan.experiment
    experiment = experiment.with_spec(
        metrics=tuple(m for m in experiment.spec.metrics if m.name not in _OUR_MARGINS),
        search=experiment.spec.search.model_copy(update={"soak": None}),
        scope=experiment.spec.scope.but(doubts=(), limit_doubts=()),
    )
    run_experiment(experiment, new=True)
    findings = findings_of(
        experiment.name, namespace=service.kube.namespace, context=None, local=False
    )
    costs = [t.measured["cost"] for t in findings.measured if t.assignments != experiment.baseline]
    verdict = findings.verdict
    return {"cost": max(costs, default=None), "outcome": verdict.outcome, "why": verdict.summary}


def grid(service: Service, tuned: dict[str, Any]) -> dict[str, Any]:
    """Walk down from the answer, in each size in turn, for as long as the next point is safe."""
    settings, cost = tuned["settings"], tuned["cost"][1]
    for name in (name for name in service.parameters if name in ("cpu", "memory")):
        step = service.parameters[name].step or 1
        while settings[name] > service.parameters[name].min:
            lower = service.allowed(name, min(GRID_STEP * settings[name], settings[name] - step))
            trial = service.attempt(settings | {name: lower})
            if trial["phase"] != "Completed" or not all(map(has_room, trial["usage"])):
                break
            settings, cost = trial["assignments"], min(cost, trial["values"]["cost"])
    return {"settings": settings, "cost": cost, "ours_over_it": round(tuned["cost"][1] / cost, 3)}


def has_room(usage: dict[str, Any]) -> bool:
    """The rules that the answer is held to: CPU above its use, and a margin over peak memory."""
    return bool(
        usage["cpuMillicores"] <= usage["cpuRequestMillicores"]
        and MEMORY_MARGIN * usage["peakMemoryMiB"] <= usage["memoryRequestMiB"]
    )


def soak(service: Service, tuned: dict[str, Any]) -> dict[str, Any]:
    """Apply the answer to the service itself, and load that for five times a trial's length."""
    runs = (trial for trial in service.trials() if trial["phase"] == "Completed")
    answer = next(trial for trial in runs if trial["assignments"] == tuned["settings"])
    kubetrial("promote", service.main, f"--trial={answer['number']}", "--apply", "--yes")
    file = kubetrial("init", *service.target, "--live", f"--duration={5 * LOAD_SECONDS}")
    run_experiment(file, new=True, budget=1, confirm=0)
    (trial,), bound = service.trials(), 1.2 * tuned["p95_ms"][0]
    return {"failure": trial["reason"], "bound_ms": round(bound, 2), "values": trial["values"]}


STEPS = {"rivals": rivals, "grid": grid, "soak": soak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="*", default=list(services.WORKLOADS))
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    parser.add_argument("--lower-limits", action="store_true", help="pass it on to tune")
    arguments = parser.parse_args()
    for name in arguments.services:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            os.environ["KUBETRIAL_STORE"] = f"sqlite:///{folder}/store.db"
            kube = stack.enter_context(harness.namespace())
            services.deploy(kube, name)
            if kube.list("hpa"):
                stack.enter_context(metrics_api(kube.kubeconfig))
                kube("wait", "hpa", "--all", "--for=condition=ScalingActive", "--timeout=180s")
            service = Service(name, kube, lower_limits=arguments.lower_limits)
            tuned = tune(service)
            print(name, "tune", json.dumps(tuned), f"load {os.getloadavg()[1]:.1f}", flush=True)
            for step in (step for step in STEPS if step in arguments.steps):
                print(name, step, json.dumps(STEPS[step](service, tuned)), flush=True)


if __name__ == "__main__":
    main()
