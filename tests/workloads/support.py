"""Workloads as `discover` would find them, and the experiments drafted for them."""

from dataclasses import replace

from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.evidence import Evidence
from kubetrial.files import read_experiment
from kubetrial.files.templates import exact_value, render_trial
from kubetrial.kube.usage import UsageReading
from kubetrial.spec.objects import apply_patch
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import UNOBSERVED, Production
from tests.support import manifests as m

SIZED = {"cpu": "500m", "memory": "1Gi"}


def workload(*others, kind="Deployment", spec=None, **fields):
    fields = {"resources": {"requests": SIZED, "limits": SIZED}} | fields
    obj = m.workload(kind, container=fields, **{"replicas": 4} | (spec or {}))
    obj["metadata"]["namespace"] = "shop"
    obj["spec"]["template"]["spec"]["containers"][:0] = others
    return obj


def service(name="web", *ports, **spec):
    ports = ports or [{"port": 80, "targetPort": 8080}]
    return m.core("Service", name, spec={"selector": {"app": "web"}, "ports": ports, **spec})


def live(cpu=5, mib=100, hours=0.1, source="sample", pods=4, **figures):
    """What each of the live pods was seen to use in its container `web`."""
    figures = {"peak_with_cache_mib": mib + 20} | figures
    return Production(
        source,
        {"web": UsageReading(cpu, mib, **figures)},
        hours,
        total_cpu_millicores={"web": cpu * pods},
        highest_cpu_millicores={"web": cpu * 2} if source == "prometheus" else {},
        pods_running=pods,
        pods_read=pods,
    )


class Drafted:
    def __init__(
        self,
        obj=None,
        services=None,
        options=None,
        copy=True,
        production=UNOBSERVED,
        earlier=None,
        load_cpu=None,
        **around,
    ):
        self.obj = obj or workload()
        found = Workload(self.obj, [service()] if services is None else services, **around)
        options = dict(options or {})
        if (
            not options.keys() & {"k6", "locust", "job", "replay"}
            and self.obj["kind"] not in BATCH_KINDS
        ):
            options.setdefault("path", "/")
        options = WorkloadOptions(**options)
        evidence = replace(Evidence.of(production, found, options, earlier), load_cpu=load_cpu)
        draft = compose(found, options, copy=copy, evidence=evidence)
        self.summary, self.warnings = draft.summary, " ".join(draft.warnings)
        self.experiment = read_experiment(draft.text, strict=True).experiment
        self.scope = self.experiment.spec.scope
        self.parameters = {each.name: each for each in self.experiment.spec.parameters}
        self.metrics = {each.name: each for each in self.experiment.spec.metrics}

    def trial(self, **changes):
        assignments = self.experiment.baseline | changes
        return render_trial(self.experiment, assignments, number=1, namespace="shop")

    def cost(self, **changes):
        return exact_value(
            self.experiment, self.metrics["cost"], self.experiment.baseline | changes
        )

    def patched(self, in_trial=False, **changes):
        """The workload as `promote` would leave it, or as a trial has it."""
        obj = self.obj
        for patch in self.trial(**changes).patches:
            wanted = patch.data and (in_trial or not patch.trial_only)
            if wanted and patch.target.kind == obj["kind"]:
                obj = apply_patch(obj, "strategic", patch.data)
        return obj

    def pod(self, **changes):
        return self.patched(**changes)["spec"]["template"]["spec"]

    def resources(self, **changes):
        return self.pod(**changes)["containers"][-1]["resources"]

    @property
    def load(self):
        """The Job's container, with its `env` as a mapping."""
        container = self.trial().job["spec"]["template"]["spec"]["containers"][0]
        return container | {"env": {e["name"]: e.get("value", e) for e in container["env"]}}
