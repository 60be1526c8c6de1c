"""Runs a whole `tune` or `check` on simulated pods, request by request, on a shared clock.

The product's own `Study` chooses the batches and concludes. Only the cluster is simulated: a node
whose speed drifts and spikes for all pods at once, and pods that each have their own luck.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from benchmarks.search.queueing import Array
from benchmarks.search.services import NoisyMachine, Service
from kubetrial.experiments.study import Study
from kubetrial.search import Recommendation
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.load_report import LoadReport, LoadWindow
from kubetrial.spec.space import SizedContainer
from kubetrial.spec.usage import ContainerUsage
from kubetrial.store import (
    ExperimentPhase,
    ExperimentRecord,
    RunSettings,
    TrialPhase,
    TrialRecord,
    TrialValue,
)

SECONDS, SECONDS_A_BATCH, LONGEST_WARM_UP = 30, 45, 6
POD_LUCK, MOMENT_NOISE, DRIFT, SPIKES = 0.05, 0.05, 0.05, 1 / 12
WINDOW_SECONDS = 3
_P95_OF_NORMAL, _BUCKET = 1.645, 1.05


@dataclass(frozen=True)
class Load:
    """Requests a second, and the standard deviation of the logarithms of their latencies."""

    rate: int
    spread: float


STEADY, THIN = Load(20, 0.3), Load(2, 0.6)
"""One route at the default rate, and a script with few requests to routes of all sizes."""


@dataclass(frozen=True)
class Fault:
    """Strikes the pods of any settings but today's."""

    unit: Literal["run", "window", "request"]
    kind: Literal["errors", "latency"]
    """30% of the requests fail, or all take longer by `factor`."""
    chance: float = 1 / 4
    factor: float = 3


@dataclass(frozen=True)
class SimulatedRun:
    """Holds how a whole run went."""

    recommendation: Recommendation | None
    trials: list[TrialRecord]
    batches: Counter[str]
    """By the role of their last trial."""
    struck: set[int]
    """The numbers of the trials in which the fault showed."""


class SimulatedCluster:
    """Measures the trials of one service. `slowdown` gives a factor for each batch, from 1."""

    def __init__(
        self,
        service: Service,
        seed: int,
        fault: Fault | None = None,
        slowdown: Callable[[int], float] = lambda batch: 1.0,
        load: Load = STEADY,
    ) -> None:
        self._load = load
        self._service, self._fault, self._slowdown = service, fault, slowdown
        self._rng = np.random.default_rng([seed, 8])
        self._still_machine = NoisyMachine(seed, noise=0, spikes=0)
        self._drift, self._batches = self._rng.normal(0, DRIFT), 0
        self._struck: set[int] = set()

    def run(self, experiment: Experiment, seed: int, confirm: int = 3) -> SimulatedRun:
        study, trials = Study(stored_round(experiment, seed, confirm), [], ()), []
        batches: Counter[str] = Counter()
        while True:
            batch: list[TrialRecord] = []
            while len(batch) < experiment.at_once:
                if (trial := study.next_trial(0, experiment.at_once)) is None:
                    break
                batch.append(trial)
            if not batch:
                return SimulatedRun(study.recommendation(), trials, batches, self._struck)
            batches[batch[-1].role] += 1
            node = self._next_moments()
            for trial in batch:
                trials.append(self._measured(trial, node))
                study.tell(trials[-1])

    def _next_moments(self) -> Array:
        """By how much the node is slower than it should be, in each second of the next batch."""
        rng, self._batches = self._rng, self._batches + 1
        self._drift = 0.9 * self._drift + rng.normal(0, DRIFT * np.sqrt(1 - 0.9**2))
        logs = np.empty(SECONDS + LONGEST_WARM_UP)
        moment = rng.normal(0, MOMENT_NOISE)
        for second in range(len(logs)):
            moment = 0.8 * moment + rng.normal(0, 0.6 * MOMENT_NOISE)
            logs[second] = self._drift + moment
        factors = np.exp(logs) * self._slowdown(self._batches)
        if rng.random() < SPIKES:
            length = rng.integers(3, len(logs) + 1)
            start = rng.integers(0, len(logs) - length + 1)
            factors[start : start + length] *= rng.uniform(1.3, 3)
        return np.asarray(factors)

    def _measured(self, trial: TrialRecord, node: Array) -> TrialRecord:
        rng, truth = self._rng, self._service.run(trial.assignments, self._still_machine)
        usage = tuple(
            ContainerUsage(
                workload="shop",
                kind="Deployment",
                container=container,
                cpu_millicores=truth.usage[f"{prefix}cpu"].used,
                throttled_share=float(truth.usage[f"{prefix}cpu"].short),
                peak_memory_mib=truth.usage[f"{prefix}memory"].used,
                oom_killed=truth.usage[f"{prefix}memory"].short,
            )
            for container, prefix in (("app", ""), ("sidecar", "sidecar_"))
        )
        if truth.values is None:
            return trial.but(phase=TrialPhase.FAILED, fault="configuration", usage=usage)

        warm_up = int(rng.integers(0, LONGEST_WARM_UP + 1))
        noise = rng.normal(-_P95_OF_NORMAL, 1, (SECONDS, self._load.rate)) * self._load.spread
        latencies = truth.values["latency"] * np.exp(noise + rng.normal(0, POD_LUCK))
        latencies *= node[warm_up : warm_up + SECONDS, None]
        failed = np.zeros(SECONDS, dtype=int)
        if self._fault and trial.assignments != self._service.baseline:
            struck = self._strike(trial, self._fault)
            if self._fault.kind == "errors":
                failed = rng.binomial(struck.sum(axis=1), 0.3)
            else:
                latencies[struck] *= self._fault.factor

        began = self._batches * SECONDS_A_BATCH
        values = {
            "cost": truth.values["cost"],
            "latency": round(float(np.quantile(latencies, 0.95)), 3),
            "error_rate": round(100 * failed.sum() / latencies.size, 3),
        }
        return trial.but(
            phase=TrialPhase.COMPLETED,
            values=tuple(TrialValue(name=name, value=value) for name, value in values.items()),
            usage=usage,
            start_time=datetime.fromtimestamp(began, UTC),
            completion_time=datetime.fromtimestamp(began + warm_up + SECONDS, UTC),
            load_report=LoadReport(windows=_windows(began + warm_up, latencies, failed)),
        )

    def _strike(self, trial: TrialRecord, fault: Fault) -> Array:
        """For each request of each second of the run, whether the fault is at work in it."""
        rate = self._load.rate
        length = {"run": SECONDS * rate, "window": WINDOW_SECONDS * rate, "request": 1}[fault.unit]
        units = self._rng.random(SECONDS * rate // length) < fault.chance
        struck = np.repeat(units, length).reshape(SECONDS, rate)
        if struck.any():
            self._struck.add(trial.number)
        return struck


def as_tune_would(
    service: Service, *, at_once: int, budget: int, candidate: Assignments | None = None
) -> Experiment:
    """The service's experiment with the settings of `tune` or, given a candidate, of `check`."""
    experiment = service.experiment
    parameters = []
    for parameter in experiment.spec.parameters:
        container, _, resource = parameter.name.rpartition("_")
        if resource in ("cpu", "memory"):
            sized = (SizedContainer(container=container or "app"),)
            role = {"role": resource, "containers": sized, "replicas_parameter": "replicas"}
            parameter = parameter.model_copy(update=role)
        parameters.append(parameter)
    roles = {"cost": "monthlyCost", "latency": "p95Latency", "error_rate": "errorRate"}
    metrics = [m.model_copy(update={"role": roles[m.name]}) for m in experiment.spec.metrics]
    search = {"side_by_side": True, "candidate": candidate}
    return experiment.with_spec(
        replicas=at_once,
        budget=budget,
        parameters=tuple(parameters),
        metrics=tuple(metrics),
        search=experiment.spec.search.model_copy(update=search),
    )


def _windows(start: int, latencies: Array, failed: Array) -> tuple[LoadWindow, ...]:
    """As the load tools report them: a second each, with latencies in steps of 5%."""
    rounded = _BUCKET ** np.rint(np.log(latencies) / np.log(_BUCKET))
    return tuple(
        LoadWindow(
            start=start + second,
            requests=len(latencies[second]),
            failed=int(failed[second]),
            latencies=tuple(Counter(rounded[second].tolist()).items()),
        )
        for second in range(SECONDS)
    )


def stored_round(experiment: Experiment, seed: int, confirm: int) -> ExperimentRecord:
    return ExperimentRecord(
        id=1,
        uid="simulated",
        cluster="simulated",
        namespace="shop",
        name=experiment.name,
        round=1,
        definition=experiment,
        settings=RunSettings(seed=seed, confirm=confirm),
        generation=1,
        wanted="run",
        phase=ExperimentPhase.RUNNING,
        message="",
        recommendation=None,
        created_at=datetime.now(UTC),
    )
