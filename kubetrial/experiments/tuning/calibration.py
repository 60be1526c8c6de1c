"""Makes a workload's trials like production, from its history: as much work, and as much memory.

No request count says how much work a request is, and most clusters record none. CPU does, so the
load is raised or lowered until a copy with today's settings uses what the live pods did in their
busiest hours. Each step is a round of the experiment `NAME-load`. The store thus remembers them,
and a later run with much the same history measures nothing again.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from kubetrial.errors import KubetrialError
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request
from kubetrial.experiments.rounds import is_same
from kubetrial.experiments.tuning.draft import compose
from kubetrial.kube.client.api import Api
from kubetrial.loads.choice import DEFAULT_RATE
from kubetrial.store import Database, ExperimentRecord, Experiments, Trials
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.observation import observe
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.scan.options import HistoryOptions

MOST_STEPS = 4
_TOLERANCE, _TOLERANCE_MILLICORES = 0.15, 2
_LEAST_PERCENT = 25
"""Of the load as it is written. Fewer requests would give no p95 worth comparing."""
_LONGEST_STEP = 10
_BOUNDS = {"min": None, "max": None, "max_increase": None, "max_decrease": None, "tolerance": 0.0}
_FLOOR_STEP = 1.05
"""Floors are rounded up to a power of this, so that a slightly other peak starts no new round."""


@dataclass(frozen=True)
class LiveUsage:
    """What a workload's live pods were seen to use."""

    cpu_millicores: float
    """The main container's in the busiest hours, over all pods. For a DaemonSet, in one pod."""
    peak_memory_mib: Mapping[str, float]
    """By container."""
    oom_killed: frozenset[str]
    hours: float

    @classmethod
    def read(
        cls, api: Api, found: Workload, options: WorkloadOptions, history: HistoryOptions
    ) -> "LiveUsage | None":
        """None without `--prometheus`."""
        if not history.prometheus:
            return None
        main, usage = (
            main_container(found, options.container),
            observe(api, found.workload, history),
        )
        cpu = usage.containers[main["name"]].cpu_millicores or 0
        if found.ref.kind not in ("DaemonSet", *BATCH_KINDS):
            cpu = usage.total_cpu_millicores.get(main["name"], cpu)
        peaks = {name: each.peak_memory_mib or 0 for name, each in usage.containers.items()}
        killed = frozenset(name for name, each in usage.containers.items() if each.oom_killed)
        return cls(cpu, peaks, killed, usage.hours)

    def memory_floors(self, options: WorkloadOptions) -> dict[str, float]:
        """Each peak with its headroom. A container that ran out of memory needed all it has."""
        factor = 1 + max(options.headroom, 15) / 100
        floors = {
            name: _FLOOR_STEP ** math.ceil(math.log(max(peak * factor, 1), _FLOOR_STEP))
            for name, peak in self.peak_memory_mib.items()
        }
        return floors | dict.fromkeys(self.oom_killed, math.inf)


def has_fixed_load(found: Workload, options: WorkloadOptions) -> bool:
    """Whether the user has said how much load there is, or the workload is its own load."""
    given = options.rate or "LOAD_PERCENT" in options.variables
    return bool(given) or found.ref.kind in BATCH_KINDS


class LoadCalibration:
    """Finds the load under which today's settings work as hard as the live pods did.

    `request` is that of the experiment which the load is for. It says where and how to run.
    """

    def __init__(
        self, found: Workload, options: WorkloadOptions, live: LiveUsage, request: Request
    ) -> None:
        self._found, self._options, self._request = found, options, request
        self._wanted = live.cpu_millicores
        self._container = main_container(found, options.container)["name"]
        self._database = Database()

    def matched(
        self, run: Callable[[RunPlan], object], say: Callable[[str], None]
    ) -> WorkloadOptions:
        """The options with that load. `run` runs each step that the store does not have."""
        trial = self._request.experiment.trial
        if has_fixed_load(self._found, self._options) or not trial.job_template:
            return self._options
        known = {} if self._request.new else self._measured()
        steps: dict[int, float] = {}
        while not any(map(self._is_close, known.values())) and len(steps) < MOST_STEPS:
            if (percent := next_percent(steps, self._wanted)) in steps:
                break
            if percent not in known:
                known[percent] = self._measure(percent, run)
            steps[percent] = known[percent]
        close = [percent for percent, cpu in known.items() if self._is_close(cpu)]
        enough = [percent for percent, cpu in steps.items() if cpu >= self._wanted]
        if not (close or enough):
            raise KubetrialError(
                f"at {self._in_words(max(steps))}, {self._found.ref} used {steps[max(steps)]:.0f}m "
                f"of CPU, short of the {self._wanted:.0f}m of its busiest hours; give a load that "
                "does real work, with --k6 or --path, or fix it with --env LOAD_PERCENT=N"
            )
        percent = max(close) if close else min(enough)
        say(
            f"At {self._in_words(percent)}, today's settings use {known[percent]:.0f}m of CPU. "
            f"The live pods used {self._wanted:.0f}m in their busiest hours."
        )
        return self.with_load(percent)

    def _is_close(self, cpu: float) -> bool:
        return abs(cpu - self._wanted) <= max(_TOLERANCE * self._wanted, _TOLERANCE_MILLICORES)

    def with_load(self, percent: int) -> WorkloadOptions:
        """Only a Job's program knows whether it reads a rate or a percentage, so it gets both."""
        options = self._options
        if not (options.k6 or options.locust):
            options = replace(options, rate=DEFAULT_RATE * percent // 100)
        if options.k6 or options.locust or options.job:
            options = replace(options, env=(*options.env, f"LOAD_PERCENT={percent}"))
        return options

    def _in_words(self, percent: int) -> str:
        loaded = self.with_load(percent)
        if "LOAD_PERCENT" in loaded.variables:
            return f"{percent}% of the script's load"
        return f"{loaded.rate} requests a second"

    def _step(self, percent: int) -> Request:
        """One run of today's settings. An HPA's load stays at its peak, which is what to match."""
        loaded = self.with_load(percent)
        steady = () if loaded.k6 or loaded.locust or loaded.job else ("SHAPE=steady",)
        loaded = replace(loaded, headroom=0, parallel=1, env=(*loaded.env, *steady))
        on_copy = self._request.experiment.trial.run_on == "copy"
        drafted = compose(self._found, loaded, copy=on_copy).experiment()
        metrics = tuple(
            m if m.voids else m.model_copy(update=_BOUNDS) for m in drafted.spec.metrics
        )
        assert drafted.trial.load, "only a load is calibrated"
        load = drafted.trial.load.model_copy(update={"percent": percent})
        experiment = drafted.with_spec(budget=1, metrics=metrics).with_trial(load=load)
        experiment = experiment.named(f"{drafted.name[:58].rstrip('-.')}-load")
        return replace(self._request, experiment=experiment, budget=None, confirm=0, new=True)

    def _measured(self) -> dict[int, float]:
        """By percent, the CPU of earlier steps with this very workload and load."""
        identity, found = self._step(100).locate()[0], {}
        for record in Experiments(self._database).matching(**identity._asdict()):
            load = record.definition.trial.load
            percent = load.percent if load else 0
            cpu = self._cpu_in(record) if percent else None
            if cpu is not None and is_same(record.definition, self._step(percent).experiment):
                found[percent] = cpu
        return found

    def _measure(self, percent: int, run: Callable[[RunPlan], object]) -> float:
        run(plan := RunPlan(self._step(percent)))
        record = Experiments(self._database).latest(plan.identity)
        if record and (cpu := self._cpu_in(record)) is not None:
            return cpu
        trials = Trials(self._database, record.id).all() if record else []
        why = next((t.message for t in trials if t.reason), "its CPU could not be measured")
        raise KubetrialError(
            f"at {self._in_words(percent)}, today's settings gave no result: {why}; "
            "mend that, or fix the load with --env LOAD_PERCENT=N"
        )

    def _cpu_in(self, record: ExperimentRecord) -> float | None:
        name = self._found.ref.name
        for trial in (t for t in Trials(self._database, record.id).all() if t.counts and t.values):
            pods = next((c.mean for c in trial.pod_counts or () if c.workload == name), 1)
            for used in trial.usage or ():
                if (used.workload, used.container) == (name, self._container):
                    return None if used.cpu_millicores is None else used.cpu_millicores * pods
        return None


def next_percent(steps: Mapping[int, float], wanted: float) -> int:
    """The load to try next, given the CPU at each load so far. It is a multiple of 5.

    Pods use some CPU when idle, so from the second step on it follows the line through two.
    """
    if not steps:
        return 100
    (near, cpu), *others = sorted(steps.items(), key=lambda step: abs(step[1] - wanted))
    slope = (others[0][1] - cpu) / (others[0][0] - near) if others else 0
    if slope <= 0:  # noise hides the load's share, so all of the CPU is taken for it
        near, cpu = (max if cpu < wanted else min)(steps.items())
        slope = max(cpu, 0.1) / near
    percent = min(near + (wanted - cpu) / slope, _LONGEST_STEP * max(steps))
    return max(5 * round(percent / 5), _LEAST_PERCENT)
