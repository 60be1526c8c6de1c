"""The steps of `tune` and `check` for one workload, which their flows put in order.

    discover → observe production → draft the experiment → calibrate its load → run it → verdict

The steps before calibration only read, and each keeps its result. So the command line can take them
before a flow starts, to refuse bad input quickly and to ask first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.experiments import rounds
from kubetrial.experiments.checking.change import ProposedChange, as_admitted, with_settings
from kubetrial.experiments.checking.experiment import check_name, experiment_for
from kubetrial.experiments.checking.sources import change_from
from kubetrial.experiments.operations.results import latest_findings
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request, RunOptions
from kubetrial.experiments.tuning.calibration import LoadCalibration
from kubetrial.experiments.tuning.draft import Draft, compose, experiment_name
from kubetrial.experiments.tuning.evidence import NO_EVIDENCE, Evidence
from kubetrial.experiments.tuning.load_path import DIRECT, LoadPath, find_load_path
from kubetrial.experiments.tuning.week import WeekSizing
from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.loads import job
from kubetrial.loads.model import environment
from kubetrial.loads.replay.source import Replay, ReplaySource, can_replay
from kubetrial.report import Findings, Verdict
from kubetrial.spec.experiment import Scope
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.sandbox import Sandbox
from kubetrial.spec.week import Week
from kubetrial.store import (
    Database,
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    Identity,
    RunSettings,
)
from kubetrial.workloads.dependencies import sandbox_for
from kubetrial.workloads.discovery import BATCH_KINDS, Workload, discover, workload_named
from kubetrial.workloads.observation import observe
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import Production
from kubetrial.workloads.saved_options import SavedOptions
from kubetrial.workloads.scaling import Scaling, pinned
from kubetrial.workloads.scan.options import HistoryOptions

Runner = Callable[[RunPlan], object]
"""Runs one experiment to its end."""


@dataclass(frozen=True)
class Proposal:
    """Somebody's change to a workload, as the user gave it."""

    settings: tuple[str, ...] = ()
    """Each as `NAME=VALUE`. They go on top of the source."""
    source: str | Path | None = None
    """A file, `-`, `vpa/NAME`, or the text of a file."""

    def __post_init__(self) -> None:
        if not (self.settings or self.source):
            raise InputError("say what to check: --set cpu=200m --set memory=256Mi, or --from FILE")

    def change_to(
        self, workload: Workload, config: Kubeconfig, options: WorkloadOptions
    ) -> ProposedChange:
        """Raises `InputError` if the cluster would refuse the change."""
        with connected(config) as api:
            change = ProposedChange(workload, workload.workload)
            if self.source:
                change = change_from(api, workload, str(self.source))
            if self.settings:
                change = with_settings(
                    change, self.settings, options.container, lower_limits=options.lower_limits
                )
            pasted = "\n" in str(self.source)
            as_admitted(api, change.workload, "<text>" if pasted else str(self.source or "--set"))
        return change


@dataclass(frozen=True, kw_only=True)
class TuningRequest:
    """What the user asks of one workload."""

    workload: str
    """As `KIND/NAME`."""
    namespace: str | None = None
    options: WorkloadOptions = field(default_factory=WorkloadOptions)
    saved: SavedOptions = field(default_factory=SavedOptions)
    """The workload's entry or annotation supplies what `options` leaves open."""
    history: HistoryOptions = field(default_factory=HistoryOptions)
    run: RunOptions = field(default_factory=RunOptions)
    live: bool = False
    """Whether trials restart the workload itself, and not a copy."""
    proposal: Proposal | None = None
    """The change to check. With none, the best settings are searched for."""

    def __post_init__(self) -> None:
        if self.proposal and self.options.min_replicas:
            raise InputError("check tries no other number of pods; drop --min-replicas")
        if self.proposal and self.run.confirm in (0, 1):
            raise InputError("it takes two runs to prove a change; give --confirm 2 or more")


def canary_name(workload: Ref) -> str:
    """The name of the experiment whose rounds are the workload's canaries."""
    return f"{workload.name[:56].rstrip('-.')}-canary"


class Tuning:
    """Takes one workload from its name to a verdict. Each step builds on those before it."""

    def __init__(self, request: TuningRequest) -> None:
        self.request = request
        self._config = Kubeconfig.load(request.run.context)
        self.ref = workload_named(request.workload, request.namespace or self._config.namespace)

    @cached_property
    def workload(self) -> Workload:
        with connected(self._config) as api:
            return discover(api, self.ref)

    @cached_property
    def given_options(self) -> WorkloadOptions:
        """Those of the request, over the workload's saved ones. A fleet sets them itself."""
        return self.request.saved.under(self.workload, self.request.options)

    @cached_property
    def options(self) -> WorkloadOptions:
        """The load and the bounds. Calibration replaces them."""
        return self._path_and_options[1]

    @property
    def load_path(self) -> LoadPath:
        return self._path_and_options[0]

    @cached_property
    def change(self) -> ProposedChange | None:
        if (proposal := self.request.proposal) is None:
            return None
        return proposal.change_to(self.workload, self._config, self.options)

    @cached_property
    def sandbox(self) -> Sandbox:
        """What becomes of each dependency of the workload, of its change, and of its load."""
        if self.request.live and self.ref.kind not in BATCH_KINDS:
            if self.request.options.sandbox().to_object():
                raise InputError("--live has no sandbox; drop it, or the options for dependencies")
            return Sandbox()
        variables = environment(self.options.variables)
        pod_specs = [{"containers": [{"name": "load", "env": variables}]}]
        if self.options.job:
            pod_specs.append(job.load(self.options, {}).job["spec"]["template"]["spec"])
        if self.change:
            pod_specs.append(Workload(self.change.workload).template["spec"])
        with connected(self._config) as api:
            return sandbox_for(api, self.workload, self.options.sandbox(), pod_specs)

    @cached_property
    def production(self) -> Production:
        with connected(self._config) as api:
            return observe(api, self.workload.workload, self.request.history)

    @cached_property
    def replay(self) -> Replay | None:
        """The load that the logs give, unless another was asked for or none can be sent."""
        return self._replay_after(self._resumable_round)

    @property
    def canaried_pods(self) -> Sequence[Object]:
        """The specs with which this version's pods have passed a canary, whose limits count."""
        identity = Identity(self._config.server, self.ref.namespace, canary_name(self.ref))
        return rounds.passed_canaries(Database(), identity, self.workload.digest)

    @cached_property
    def week(self) -> WeekSizing | None:
        """The traffic for which the workload's HPA is sized, if it has one and that is known."""
        if self.request.live or self.request.proposal or self.load_path != DIRECT:
            return None
        with connected(self._config) as api:
            return WeekSizing.find(
                api, self.workload, self.options, self.production, self.request.history, self.replay
            )

    @cached_property
    def scaling(self) -> Scaling | None:
        """What replaces the usual parameters for the number of pods. Calibration completes it."""
        return pinned(self.week.first_guess(self._earlier_week)) if self.week else None

    @cached_property
    def evidence(self) -> Evidence:
        """Until calibration has measured the load, it is expected to match production."""
        production = self.week.at_peak(self.production) if self.week else self.production
        evidence = Evidence.of(
            production, self.workload, self.options, self._earlier_scope(), self.canaried_pods
        )
        return evidence if evidence.is_idle else replace(evidence, load_cpu=evidence.busy_cpu)

    @cached_property
    def outline(self) -> Draft:
        """The draft as it would be with no evidence, which refuses bad options at once."""
        return self._drafted(NO_EVIDENCE, self.replay)

    @cached_property
    def draft(self) -> Draft:
        draft = self._drafted(self.evidence, self._compared_replay, self.scaling)
        return replace(draft, notes=[*draft.notes, self.week.note]) if self.week else draft

    def draft_to_edit(self) -> Draft:
        """For `init`, which reads no earlier round, and measures no load."""
        evidence = Evidence.of(self.production, self.workload, self.options)
        return self._drafted(evidence, self._replay_after(None))

    @cached_property
    def plan(self) -> RunPlan:
        """The experiment, checked against the cluster and the store."""
        request = self._run_request(self.draft)
        # A check that has ended is made afresh. A finished search is an answer that still stands.
        choose_round = rounds.new_unless_unfinished if self.change else rounds.new_if_changed
        plan = RunPlan(choose_round(request))
        plan.refuse_if_live()
        return plan

    @property
    def needs_calibration(self) -> bool:
        return not self.evidence.is_idle and self.draft.experiment().trial.load is not None

    def calibrate(self, run: Runner, say: Callable[[str], None]) -> None:
        """Scale the load to production's, and have the experiment drafted again for that load."""
        if not (self.needs_calibration or self.week):
            return
        request = self._run_request(self.draft)

        def calibration(scaling: Scaling | None) -> LoadCalibration:
            return LoadCalibration(
                self.workload,
                self.options,
                self.evidence,
                request,
                self.replay,
                self.load_path,
                scaling,
            )

        if self.week:
            load, self.scaling = self.week.sized(calibration, run, say, self._earlier_week)
        else:
            load = calibration(None).matched(run, say)
        self.options = load.options
        if not self.evidence.is_idle:
            self.evidence = replace(self.evidence, load_cpu=load.cpu)
        for outdated in ("draft", "plan"):
            vars(self).pop(outdated, None)

    def last_round(self) -> ExperimentRecord | None:
        return Experiments(Database()).latest(self.plan.identity)

    def has_answer(self) -> bool:
        """Whether this round has ended already, with as many trials and as strict a proof."""
        last, run = self.last_round(), self.request.run
        if last is None or self.plan.request.new or last.phase != ExperimentPhase.COMPLETED:
            return False
        confirm = RunSettings().confirm if run.confirm is None else run.confirm
        return (
            last.definition.budget >= self.plan.experiment.budget
            and last.settings.confirm >= confirm
        )

    def findings(self) -> Findings:
        return latest_findings(self.plan.database, self.plan.identity)

    def verdict(self) -> Verdict:
        verdict = self.findings().verdict
        return replace(verdict, change=self.change.as_change()) if self.change else verdict

    def _drafted(
        self, evidence: Evidence, replay: Replay | None, scaling: Scaling | None = None
    ) -> Draft:
        return compose(
            self.workload,
            self.options,
            copy=not self.request.live,
            evidence=evidence,
            replay=replay,
            sandbox=self.sandbox,
            path=self.load_path,
            scaling=scaling,
        )

    @cached_property
    def _path_and_options(self) -> tuple[LoadPath, WorkloadOptions]:
        if self.request.live or self.ref.kind in BATCH_KINDS:
            return DIRECT, self.given_options
        with connected(self._config) as api:
            return find_load_path(api, self.workload, self.given_options, self.request.saved)

    def _replay_after(self, earlier: ExperimentRecord | None) -> Replay | None:
        loaded, options = self.load_path.entrance(self.workload, self.options)
        if not can_replay(loaded, options):
            return None
        is_closed = not (self.request.live or self.sandbox.allow)
        with connected(self._config) as api:
            return ReplaySource(api, loaded, options).replay(may_write=is_closed, earlier=earlier)

    @cached_property
    def _compared_replay(self) -> Replay | None:
        if self.replay is None or self.load_path.application:
            return self.replay
        with connected(self._config) as api:
            source = ReplaySource(api, self.workload, self.options)
            return source.with_live_cpu(self.replay, self.production)

    @cached_property
    def _resumable_round(self) -> ExperimentRecord | None:
        """The last round, if it is for this version of the workload and may be resumed."""
        name = experiment_name(self.ref)
        if self.request.proposal:
            name = check_name(name)
        identity = Identity(self._config.server, self.ref.namespace, name)
        last = None if self.request.run.new else Experiments(Database()).latest(identity)
        return last if last and last.definition.spec.scope.digest == self.workload.digest else None

    @property
    def _earlier_week(self) -> Week | None:
        return self._resumable_round.definition.spec.week if self._resumable_round else None

    def _earlier_scope(self) -> Scope | None:
        last = self._resumable_round
        return last.definition.spec.scope if last else None

    def _run_request(self, draft: Draft) -> Request:
        if self.change:
            experiment = experiment_for(self.change, draft, self.options)
        else:
            experiment = draft.experiment()
        return Request(experiment, **vars(self.request.run))
