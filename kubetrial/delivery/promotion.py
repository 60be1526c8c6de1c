"""One result, chosen and checked, on its way to files, to text or to the cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from kubetrial.errors import InputError, KubetrialError
from kubetrial.experiments.operations.results import trial_numbered
from kubetrial.files.templates import RenderedTrial, render_trial
from kubetrial.files.templates.model import RenderedSetup
from kubetrial.report import Findings, Verdict
from kubetrial.report import describe as describe_values
from kubetrial.report.helm_values import as_values
from kubetrial.spec import Assignments
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.fields import differences
from kubetrial.store import Database, TrialPhase, TrialRecord
from kubetrial.store.deliveries import Deliveries, DeliveryRecord

if TYPE_CHECKING:
    from kubetrial.kube.client.api import Api

Pair = tuple[Object, Object]
"""An object before a change, and after it."""


@dataclass(frozen=True)
class Promotion:
    """The settings of one trial, ready to be printed, written to files or applied."""

    findings: Findings
    trial: TrialRecord
    rendered: RenderedTrial
    warn: Callable[[str], None]
    baseline: RenderedTrial | None = None
    is_named: bool = False
    """Whether the user has named the trial, and so takes it whether or not it is proven."""
    to: str | None = None
    """The namespace to change, if that is not the experiment's own."""
    earlier: DeliveryRecord | None = None
    """What was last promoted from this experiment."""

    @classmethod
    def of(
        cls, findings: Findings, number: int | None, to: str | None, warn: Callable[[str], None]
    ) -> "Promotion":
        """For that trial, or else the proven result, in namespace `to`, or else its own."""
        experiment = findings.experiment
        earlier = Deliveries(Database()).get(findings.record.identity)
        if number is None:
            trial = _proven_trial(findings)
            _refuse_if_regressed(findings, trial, earlier)
        else:
            trial = _named_trial(findings, number)
        for doubt in _doubts(findings, trial):
            warn(doubt)
        rendered = partial(_rendered, findings, trial.number, to)
        baseline = rendered(experiment.baseline) if experiment.baseline else None
        tuned, is_named = rendered(trial.assignments), number is not None
        return cls(findings, trial, tuned, warn, baseline, is_named, to, earlier)

    @property
    def earlier_in_round(self) -> DeliveryRecord | None:
        is_same_round = self.earlier and self.earlier.round == self.findings.record.round
        return self.earlier if is_same_round else None

    @property
    def is_recommended(self) -> bool:
        best = self.findings.recommendation
        return bool(best and best.assignments == self.trial.assignments)

    @property
    def is_proven(self) -> bool:
        return self.is_recommended and self.findings.verdict.proven

    @property
    def verdict(self) -> Verdict:
        """The run's own verdict or, for another trial, one that claims nothing."""
        verdict = self.findings.verdict
        if self.is_recommended:
            return verdict
        return Verdict(
            outcome="unconfirmed",
            summary=f"Unconfirmed: it measured {describe_values(self.trial.measured)}.",
            settings=self.trial.assignments,
            conditions=verdict.conditions,
            evidence=verdict.evidence,
            gaps=("These settings were not run again, so that may be luck.", *verdict.gaps),
        )

    @property
    def helm_values(self) -> dict[str, Object]:
        charts = (setup for setup in self.rendered.setup if setup.helm_values)
        return {setup.task.name: as_values(setup.helm_values) for setup in charts}

    def to_object(self) -> Object:
        best = self.findings.recommendation
        return {
            "trial": self.trial.number,
            "confirmed": bool(
                best and best.confirmed and best.assignments == self.trial.assignments
            ),
            "assignments": self.trial.assignments,
            "patches": [
                {"target": patch.target.to_object(), "type": patch.type, "data": patch.shown}
                | ({"selector": patch.selector.to_object()} if patch.selector else {})
                for patch in self.rendered.patches
            ],
            "helmValues": self.helm_values,
        }

    def connected(self) -> AbstractContextManager["Api"]:
        """A connection to the cluster that the experiment ran on."""
        record = self.findings.record
        return connected_to(record.name, record.cluster, record.settings.context)

    def changed_objects(self, api: "Api") -> list[Pair]:
        """Each patched object, before and after.

        Once `--apply` has changed them, "before" is the baseline, which the files still hold.
        """
        from kubetrial.delivery.permanent_change import patched_objects  # slow to import

        pairs = patched_objects(api, self.rendered)
        if not self.baseline or any(differences(*pair) for pair in pairs):
            return pairs
        earlier = {Ref.of(obj): obj for _, obj in patched_objects(api, self.baseline)}
        return [(earlier.get(Ref.of(live), live), changed) for live, changed in pairs]

    def chart_named(self, release: str | None) -> RenderedSetup:
        """The setup task whose Helm values were tuned. With several, `release` must name one."""
        tasks = {each.task.name: each for each in self.rendered.setup if each.helm_values}
        if release not in tasks and (release or len(tasks) > 1):
            raise InputError(f"choose a chart's setup task with --release: {', '.join(tasks)}")
        return tasks[release or next(iter(tasks))]

    def provenance(self) -> Iterator[str]:
        yield f"From kubetrial experiment {self.findings.record.name}, trial {self.trial.number}."
        yield self.verdict.summary


@contextmanager
def connected_to(name: str, cluster: str, context: str | None) -> Iterator["Api"]:
    """A connection to the cluster that the experiment of that name ran on, and no other."""
    from kubetrial.kube.client.api import connected  # slow to import
    from kubetrial.kube.client.kubeconfig import Kubeconfig

    config = Kubeconfig.load(context)
    if config.server != cluster:
        raise InputError(
            f"{name} ran on {cluster}, not on {config}; set KUBECONFIG to the file that it ran with"
        )
    with connected(config) as api:
        yield api


def _rendered(
    findings: Findings, number: int, to: str | None, assignments: Assignments
) -> RenderedTrial:
    """With just the patches that outlast a trial."""
    experiment = findings.experiment
    if to:
        experiment = experiment.with_trial(target_namespace=to)
    home = experiment.spec.trial_template.metadata.namespace or findings.record.namespace
    rendered = render_trial(experiment, assignments, number=number, namespace=home or "default")
    lasting = tuple(
        p for p in rendered.patches if not (p.for_job or p.trial_only) and p.data is not None
    )
    if to:
        lasting = tuple(replace(p, target=p.target._replace(namespace=to)) for p in lasting)
    return replace(rendered, patches=lasting)


def _proven_trial(findings: Findings) -> TrialRecord:
    name, trial = findings.record.name, findings.chosen
    if trial is None:
        raise KubetrialError(f"{name} has no recommendation; see `kubetrial trials {name}`")
    anyway = f"To promote it all the same, pass --trial {trial.number}."
    if not findings.verdict.proven:
        if trial.assignments == findings.experiment.baseline:
            anyway = "To promote a trial's settings all the same, name it with --trial."
        unfinished = "Its run has not finished. " if findings.provisional else ""
        raise InputError(
            f"{name} has no proven result. {unfinished}{findings.verdict.summary} {anyway}"
        )
    return trial


def _refuse_if_regressed(
    findings: Findings, trial: TrialRecord, earlier: DeliveryRecord | None
) -> None:
    if earlier is None or (earlier.round, earlier.trial) != (findings.record.round, trial.number):
        return
    if earlier.standing.state == "regressed":
        raise InputError(
            f"this result has regressed: {earlier.standing.reason}. Tune again or, to promote it "
            f"all the same, pass --trial {trial.number}."
        )


def _named_trial(findings: Findings, number: int) -> TrialRecord:
    name = findings.record.name
    trial = trial_numbered(findings.trials, number, name)
    if trial.phase != TrialPhase.COMPLETED:
        state = ": ".join(filter(None, (trial.phase, trial.reason)))
        raise InputError(f"trial {number} is {state}; choose one that is Completed")
    if not findings.experiment.admits(trial.assignments):
        raise InputError(
            f"trial {number} is outside the ranges that {name} has now; choose another"
        )
    return trial


def _doubts(findings: Findings, trial: TrialRecord) -> Iterator[str]:
    best = findings.recommendation
    if findings.provisional:
        yield "the run has not finished, so its recommendation may change"
    if not best or best.assignments != trial.assignments:
        yield f"trial {trial.number} is unconfirmed: it is not the recommendation, and may be luck"
    elif not best.confirmed:
        yield "this result is unconfirmed, and may be luck; run it again with --confirm 3"
    elif best.verdict in ("no proven gain", "trade-off"):
        yield best.summary
    else:
        yield from (f"the interval of {n} reaches past its bound" for n in findings.close_calls)
    if trial.assignments == findings.experiment.baseline:
        yield "these are the baseline's settings"
