"""`tune` on real applications, against KRR's and the VPA's formulas.

    python -m benchmarks.tune [APPLICATION...] [--lower-limits]

`docs/tune.md` has the method and the results.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from functools import partial

from benchmarks import harness
from benchmarks.applications import APPLICATIONS, Application
from kubetrial.experiments.operations.results import findings_of
from kubetrial.experiments.tuning.steps import Proposal, Tuning, TuningRequest
from kubetrial.flows import run_experiment
from kubetrial.report import Findings
from kubetrial.spec.cost import Prices
from kubetrial.spec.objects import Object, parse_quantity
from kubetrial.workloads.options import WorkloadOptions
from tests.support.kube import Kube

Use = dict[str, float]
"""Millicores of `cpu` and MiB of `memory`."""

HISTORY_SECONDS = 180
"""For so long the live pods serve users first, so that their caches and heaps have filled."""
_USED = {"cpu": "cpuMillicores", "memory": "peakMemoryMiB"}
_OUR_MARGINS = ("cpu_used_percent", "memory_used_percent")


def krr(today: Object, used: Use, floors: bool) -> Object:
    """The load is steady, so the mean of CPU use stands for each rival's percentile of it."""
    cpu = math.ceil(max(used["cpu"], 10 if floors else 1))
    memory = f"{math.ceil(max(1.15 * used['memory'], 100 if floors else 1))}Mi"
    return {"requests": {"cpu": f"{cpu}m", "memory": memory}, "limits": {"memory": memory}}


def vpa(today: Object, used: Use, floors: bool) -> Object:
    """Its limits keep their ratio to the requests."""
    answer: Object = {"requests": {}, "limits": {}}
    for resource, floor, unit in (("cpu", 25, "m"), ("memory", 250, "Mi")):
        request = math.ceil(max(1.15 * used[resource], floor if floors else 1))
        answer["requests"][resource] = f"{request}{unit}"
        if limit := today["limits"].get(resource):
            ratio = parse_quantity(limit) / parse_quantity(today["requests"][resource])
            answer["limits"][resource] = f"{math.ceil(request * ratio)}{unit}"
    return answer


RIVALS = {
    "KRR": partial(krr, floors=True),
    "KRR with no floors": partial(krr, floors=False),
    "VPA": partial(vpa, floors=True),
    "VPA with no floors": partial(vpa, floors=False),
}


def kubetrial(*arguments: str) -> str:
    return subprocess.check_output([*harness.COMMAND, *arguments], text=True)


def cost_of(resources: Object) -> float:
    cpu, memory = (float(parse_quantity(resources["requests"][name])) for name in _USED)
    return round(Prices().monthly(cpu * 1000, memory / 2**20), 2)


class Comparison:
    """One application in a namespace of its own, and the answers that are tried on it."""

    def __init__(self, application: Application, kube: Kube) -> None:
        self.application, self.kube = application, kube
        self.name, self.workload = application.name, f"deployment/{application.name}"
        self.today = self.resources()

    def resources(self) -> Object:
        (container,) = self.kube.get(self.workload)["spec"]["template"]["spec"]["containers"]
        return dict(container["resources"])

    def deploy(self, resources: Object) -> None:
        path = "/spec/template/spec/containers/0/resources"
        patch = json.dumps([{"op": "replace", "path": path, "value": resources}])
        self.kube("patch", self.workload, "--type=json", "--patch", patch)
        self.kube.await_new_pod(self.name, timeout=180)

    def findings(self, name: str) -> Findings:
        return findings_of(name, namespace=self.kube.namespace, context=None, local=False)

    def trials(self) -> list[Object]:
        return list(json.loads(kubetrial("trials", self.name, "--json")))

    def history(self) -> Use:
        """All that `tune` saw of today's settings: the live pods, and the baseline's runs."""
        experiment = self.findings(self.name).record.definition
        used = dict.fromkeys(_USED, 0.0)
        for floor in experiment.spec.scope.floors:
            used[floor.resource] = max(used[floor.resource], floor.used)
        for trial in self.trials():
            if trial["assignments"] != experiment.baseline:
                continue
            for usage in trial["usage"] or ():
                for resource, field in _USED.items():
                    used[resource] = max(used[resource], usage[field] or 0)
        return used

    def tune(self, *options: str) -> Object:
        """Tune, promote the answer, and give it the work that it has never seen."""
        target = (self.workload, "-n", self.kube.namespace, "--k6", str(self.application.script))
        began = time.monotonic()
        found = json.loads(kubetrial("tune", *target, "--yes", "--json", *options))
        result = {
            "minutes": round((time.monotonic() - began) / 60, 1),
            "runs": len(self.trials()),
            "outcome": found["verdict"]["outcome"],
            "today": cost_of(self.today),
        }
        if not found["verdict"]["proven"]:
            return result
        best = found["recommendation"]
        kubetrial("promote", self.name, "--apply", "--yes", "--for=0")
        self.kube.await_new_pod(self.name, timeout=180)
        return result | {
            "p95_ms": [best[which]["p95_ms"]["mean"] for which in ("baseline", "values")],
            "resources": self.resources(),
            "cost": cost_of(self.resources()),
            "survives": self.application.survives_rare_work(self.kube),
        }

    def try_rival(self, resources: Object, our_cost: float) -> Object:
        """An answer that is cheaper than ours and survives the rare work gets a proof too."""
        result = {"resources": resources, "cost": cost_of(resources)}
        try:
            self.deploy(resources)
        except AssertionError:
            return result | {"survives": False, "why": "it never became ready"}
        result["survives"] = self.application.survives_rare_work(self.kube)
        if not result["survives"]:
            result["why"] = self.last_ending()
        if result["survives"] and result["cost"] < our_cost:
            self.deploy(self.today)
            result["outcome"] = self.proof_of(resources)
        return result

    def last_ending(self) -> str:
        """Why the pod's container ended, once the kubelet has had time to say."""
        time.sleep(3)
        (pod,) = self.kube.list("pods", "-l", f"app={self.name}")
        (status,) = pod["status"]["containerStatuses"]
        ending = status["state"].get("terminated") or status["lastState"].get("terminated")
        return str(ending["reason"]) if ending else "the work failed"

    def proof_of(self, resources: Object) -> str:
        """Latency and errors must hold, as for ours. Our margins over use do not bind a rival."""
        settings = []
        for resource in _USED:
            settings.append(f"{resource}={resources['requests'][resource]}")
            settings.append(f"{resource}_limit={resources['limits'].get(resource, 'none')}")
        request = TuningRequest(
            workload=self.workload,
            namespace=self.kube.namespace,
            options=WorkloadOptions(lower_limits=True, k6=str(self.application.script)),
            proposal=Proposal(tuple(settings)),
        )
        experiment = Tuning(request).plan.experiment
        experiment = experiment.with_spec(
            metrics=tuple(m for m in experiment.spec.metrics if m.name not in _OUR_MARGINS),
            search=experiment.spec.search.model_copy(update={"soak": None}),
            scope=experiment.spec.scope.but(doubts=(), limit_doubts=()),
        )
        run_experiment(experiment, new=True, confirm=2)
        return self.findings(experiment.name).verdict.outcome


def compare(application: Application, kube: Kube, options: list[str]) -> None:
    application.deploy(kube)
    application.serve_users(kube, HISTORY_SECONDS)
    comparison = Comparison(application, kube)
    ours = comparison.tune(*options)
    print(application.name, "kubetrial", json.dumps(ours), harness.machine(), flush=True)
    history, tried = comparison.history(), []
    for rival, formula in RIVALS.items():
        resources = formula(comparison.today, history)
        if resources not in tried:
            tried.append(resources)
            result = comparison.try_rival(resources, ours.get("cost", ours["today"]))
            print(application.name, rival, json.dumps(result), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("applications", nargs="*", default=list(APPLICATIONS))
    parser.add_argument("--lower-limits", action="store_true", help="pass it on to tune")
    arguments = parser.parse_args()
    for name in arguments.applications:
        with tempfile.TemporaryDirectory() as folder, harness.namespace() as kube:
            os.environ["KUBETRIAL_STORE"] = f"sqlite:///{folder}/store.db"
            compare(APPLICATIONS[name], kube, ["--lower-limits"] * arguments.lower_limits)


if __name__ == "__main__":
    main()
