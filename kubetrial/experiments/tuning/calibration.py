"""Makes a workload's trials work at least as hard as production does.

No request count says how much work a request is, and most clusters record none. CPU does, so the
load is raised until a copy with today's settings uses what the live pods did in their busy hours.
It is never made lighter than the user wrote it, as production may well be quiet now. Each step is
a round of the experiment `NAME-load`, so the store remembers it, and a rerun does not repeat it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from kubetrial.errors import KubetrialError
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request
from kubetrial.experiments.rounds import is_same
from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.evidence import Evidence
from kubetrial.experiments.tuning.load_path import DIRECT, LoadPath
from kubetrial.loads.choice import DEFAULT_RATE
from kubetrial.loads.replay.source import Replay
from kubetrial.store import Database, ExperimentRecord, Experiments, TrialRecord, Trials
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.scaling import Scaling

MOST_STEPS = 4
_AS_WRITTEN = 100
_LONGEST_STEP = 10
_BOUNDS = {"min": None, "max": None, "max_increase": None, "max_decrease": None, "tolerance": 0.0}


def has_fixed_load(options: WorkloadOptions) -> bool:
    """Whether the user has said how much load there is."""
    return bool(options.rate) or "LOAD_PERCENT" in options.variables


class MatchedLoad(NamedTuple):
    """The options for a load, and the millicores that today's settings use under it."""

    options: WorkloadOptions
    cpu: float
    trial: TrialRecord
    """The run that showed it."""
    measured_with: WorkloadOptions
    """The options of that run, which may lack the user's headroom."""
    percent: int


class LoadCalibration:
    """Finds the load under which today's settings work as hard as the live pods did.

    `request` is that of the experiment which the load is for. It says where and how to run.
    """

    def __init__(
        self,
        workload: Workload,
        options: WorkloadOptions,
        evidence: Evidence,
        request: Request,
        replay: Replay | None = None,
        path: LoadPath = DIRECT,
        scaling: Scaling | None = None,
    ) -> None:
        self._path, self._scaling = path, scaling
        self._workload, self._options = workload, options
        self._evidence, self._request = evidence, request
        self._container = main_container(workload, options.container)["name"]
        self._replay, self._database = replay, Database()

    def matched(self, run: Callable[[RunPlan], object], say: Callable[[str], None]) -> MatchedLoad:
        """A load that the user has fixed is only measured. `run` runs a step that is not stored."""
        evidence = self._evidence
        if self._is_fixed or evidence.is_idle:
            given = self.measured(self._options, self._options.load_percent, run)
            if not evidence.is_idle:
                say(f"Under the given load, {evidence.beside_load(given.cpu)}.")
            return given

        steps: dict[int, float] = {}
        runs: dict[int, MatchedLoad] = {}
        while len(steps) < MOST_STEPS:
            percent = next_percent(steps, evidence.busy_cpu)
            if percent in steps:
                break
            bare = replace(self.with_load(percent), headroom=0)
            runs[percent] = self.measured(bare, percent, run)
            cpu = steps[percent] = runs[percent].cpu
            too_heavy = cpu > evidence.busy_cpu + evidence.cpu_tolerance and percent > _AS_WRITTEN
            if not (too_heavy or evidence.outworks(cpu)):
                break
        enough = [percent for percent, cpu in steps.items() if not evidence.outworks(cpu)]
        percent = min(enough) if enough else max(steps)
        comparison = f"{self._in_words(percent)}, {evidence.beside_load(steps[percent])}"
        if not enough:
            raise KubetrialError(
                f"at {comparison}, and a lighter load than theirs proves nothing; give one that "
                "does their work, with --k6 or --path"
            )
        say(f"At {comparison}.")
        options = self._options if percent == _AS_WRITTEN else self.with_load(percent)
        return runs[percent]._replace(options=options)

    def measured(
        self, options: WorkloadOptions, percent: int, run: Callable[[RunPlan], object]
    ) -> MatchedLoad:
        """From an earlier step with this very workload and load, or else from a new one."""
        step, experiments = self._step(options, percent), Experiments(self._database)
        identity = step.locate()[0]

        def result_of(record: ExperimentRecord) -> MatchedLoad | None:
            for trial in Trials(self._database, record.id).all():
                if trial.counts and trial.values and (cpu := self._cpu_in(trial)) is not None:
                    return MatchedLoad(options, cpu, trial, options, percent)
            return None

        for earlier in () if self._request.new else experiments.matching(**identity._asdict()):
            if is_same(earlier.definition, step.experiment) and (result := result_of(earlier)):
                return result

        run(RunPlan(step))
        record = experiments.latest(identity)
        if record and (result := result_of(record)):
            return result
        trials = Trials(self._database, record.id).all() if record else []
        why = next((t.message for t in trials if t.reason), "its CPU could not be measured")
        load = "the given load" if self._is_fixed else self._in_words(percent)
        raise KubetrialError(
            f"at {load}, today's settings gave no result to compare with production: {why}"
        )

    @property
    def _is_fixed(self) -> bool:
        """The jobs that wait in a queue are as many as they are."""
        return has_fixed_load(self._options) or bool(self._path.queue and not self._options.job)

    def with_load(self, percent: int) -> WorkloadOptions:
        """Only a Job's program knows whether it reads a rate or a percentage, so it gets both."""
        options = self._options
        if not (options.k6 or options.locust or self._replay):
            options = replace(options, rate=DEFAULT_RATE * percent // 100)
        if options.k6 or options.locust or options.job or self._replay:
            options = replace(options, env=(*options.env, f"LOAD_PERCENT={percent}"))
        return options

    def _in_words(self, percent: int) -> str:
        loaded = self.with_load(percent)
        if "LOAD_PERCENT" in loaded.variables:
            return f"{percent}% of the " + ("log's rate" if self._replay else "script's load")
        return f"{loaded.rate} requests a second"

    def _step(self, options: WorkloadOptions, percent: int) -> Request:
        """One run of today's settings. An HPA's load stays at its peak, which is what to match."""
        steady = () if options.k6 or options.locust or options.job else ("SHAPE=steady",)
        options = replace(options, parallel=1, env=(*options.env, *steady))
        trial = self._request.experiment.trial
        on_copy = trial.run_on == "copy"
        drafted = compose(
            self._workload,
            options,
            copy=on_copy,
            replay=self._replay,
            sandbox=trial.sandbox,
            path=self._path,
            scaling=self._scaling,
        ).experiment()
        metrics = tuple(
            m if m.voids else m.model_copy(update=_BOUNDS) for m in drafted.spec.metrics
        )
        assert drafted.trial.load, "only a load is calibrated"
        load = drafted.trial.load.model_copy(update={"percent": percent})
        experiment = drafted.with_spec(budget=1, metrics=metrics).with_trial(load=load)
        experiment = experiment.named(f"{drafted.name[:58].rstrip('-.')}-load")
        return replace(self._request, experiment=experiment, budget=None, confirm=0, new=True)

    def _cpu_in(self, trial: TrialRecord) -> float | None:
        name = self._workload.ref.name
        pods = next((count.mean for count in trial.pod_counts or () if count.workload == name), 1)
        for used in trial.usage or ():
            if (used.workload, used.container) == (name, self._container):
                return None if used.cpu_millicores is None else used.cpu_millicores * pods
        return None


def next_percent(steps: Mapping[int, float], wanted: float) -> int:
    """The load to try next, given the CPU at each load so far. It is a multiple of 5.

    Pods use some CPU when idle, so from the second step on it follows the line through two: those
    on either side of what is wanted, or else the two that came closest.
    """
    if not steps:
        return _AS_WRITTEN
    chosen = sorted(steps.items(), key=lambda step: abs(step[1] - wanted))
    for lighter, heavier in pairwise(sorted(steps.items())):
        if lighter[1] < wanted <= heavier[1]:
            chosen = [lighter, heavier]
            break
    (near, cpu), *others = chosen
    slope = (others[0][1] - cpu) / (others[0][0] - near) if others else 0
    if slope <= 0:  # noise hides the load's share, so all of the CPU is taken for it
        near, cpu = (max if cpu < wanted else min)(steps.items())
        slope = max(cpu, 0.1) / near
    percent = min(near + (wanted - cpu) / slope, _LONGEST_STEP * max(steps))
    return max(5 * round(percent / 5), _AS_WRITTEN)
