"""`tune` on each reference service, against a soak, KRR's and the VPA's formulas, and a grid.

    python -m benchmarks.tune [SERVICE...] [--steps rivals grid soak]

`docs/tune.md` has the method and the results.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from benchmarks import harness
from kubetrial import load_experiment
from kubetrial.flows import run_experiment
from tests.support import services
from tests.support.kube import Kube
from tests.support.metrics_api import metrics_api

Settings = dict[str, Any]
Trial = dict[str, Any]

LOAD_SECONDS = 30
GRID_STEP = 0.85
MEMORY_MARGIN = 1.15
FORMULAS: dict[str, dict[str, Callable[[float], float]]] = {
    # The load is steady, so the mean of CPU use stands for their percentiles of it.
    "KRR": {"cpu": lambda used: max(used, 10), "memory": lambda peak: max(1.15 * peak, 100)},
    "VPA": {
        "cpu": lambda used: max(1.15 * used, 25),
        "memory": lambda peak: max(1.15 * peak, 250),
    },
}


def kubetrial(*arguments: str) -> str:
    return subprocess.check_output([*harness.COMMAND, *arguments], text=True)


class Service:
    """One reference service in a namespace of its own, and the trials that are run on it."""

    def __init__(self, name: str, kube: Kube) -> None:
        self.name, self.kube = name, kube
        folder, workload = services.SERVICES / name, services.WORKLOADS[name]
        load = ("--job", "load.yaml") if name == "postgres" else ("--k6", "load.js")
        self.target = (workload, "-n", kube.namespace, load[0], str(folder / load[1]))
        self.main = workload.partition("/")[2]
        self.file = kubetrial("init", *self.target, "--copy")
        self.parameters = {p.name: p for p in load_experiment(self.file).spec.parameters}

    def trials(self) -> list[Trial]:
        return list(json.loads(kubetrial("trials", self.main, "--json")))

    def attempt(self, settings: Settings) -> Trial:
        """One more trial, under the same load and bounds. Latency gets a second chance."""
        for _ in range(2):
            run_experiment(self.file, assignments=[settings], confirm=0)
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
    best = json.loads(kubetrial("tune", *service.target, "--yes", "--json"))["recommendation"]
    return {
        "minutes": round((time.monotonic() - began) / 60, 1),
        "runs": len(service.trials()),
        "verdict": best["verdict"],
        "untouched": service.kube.snapshot() == before,
        "settings": best["assignments"],
        "cost": [best[which]["cost"]["mean"] for which in ("baseline", "values")],
        "p95_ms": [best[which]["p95_ms"]["mean"] for which in ("baseline", "values")],
    }


def rivals(service: Service, _: dict[str, Any]) -> dict[str, Any]:
    """Each formula, fed the baseline's usage. They size containers, and change nothing else."""
    baseline, found = service.trials()[0], {}
    for rival, formula in FORMULAS.items():
        settings = dict(baseline["assignments"])
        for usage in baseline["usage"]:
            is_main = usage["container"] == service.main or len(baseline["usage"]) == 1
            prefix = "" if is_main else f"{usage['container']}_"
            for resource, used in (("cpu", "cpuMillicores"), ("memory", "peakMemoryMiB")):
                name = prefix + resource
                settings[name] = service.allowed(name, formula[resource](usage[used]))
        trial = service.attempt(settings)
        cost = trial["values"].get("cost")
        found[rival] = {"settings": settings, "cost": cost, "failure": trial["reason"]}
    return found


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
            service = Service(name, kube)
            tuned = tune(service)
            print(name, "tune", json.dumps(tuned), f"load {os.getloadavg()[1]:.1f}", flush=True)
            for step in (step for step in STEPS if step in arguments.steps):
                print(name, step, json.dumps(STEPS[step](service, tuned)), flush=True)


if __name__ == "__main__":
    main()
