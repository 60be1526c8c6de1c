"""Turning a result into a change: text to commit, or an edit of files or of the live objects."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kubetrial.delivery.json_patches import operations_between
from kubetrial.delivery.repository import proposal
from kubetrial.delivery.repository.releases import as_installed, release_of
from kubetrial.errors import InputError, KubetrialError
from kubetrial.experiments.operations.results import trial_numbered
from kubetrial.files.hosting import KIND as HOSTING
from kubetrial.files.syntax import as_yaml
from kubetrial.files.templates import RenderedPatch, RenderedTrial, render_trial
from kubetrial.files.templates.model import RenderedSetup
from kubetrial.report import Findings, kustomize
from kubetrial.report import describe as describe_values
from kubetrial.report.helm_values import as_values
from kubetrial.spec import Assignments
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.changes import describe
from kubetrial.spec.objects.fields import differences
from kubetrial.store import LOCAL, TrialPhase, TrialRecord

if TYPE_CHECKING:
    from kubetrial.delivery.permanent_change import PermanentChange
    from kubetrial.kube.client.api import Api

Format = Literal["patch", "kustomize", "helm"]


@dataclass(frozen=True)
class Promotion:
    """The settings of one trial, ready to be printed, written to files or applied."""

    findings: Findings
    trial: TrialRecord
    rendered: RenderedTrial
    warn: Callable[[str], None]
    baseline: RenderedTrial | None = None

    @classmethod
    def of(
        cls, findings: Findings, number: int | None, to: str | None, warn: Callable[[str], None]
    ) -> "Promotion":
        """For that trial, or else the recommendation, in namespace `to`, or else its own."""
        trial, experiment = _trial(findings, number), findings.experiment
        for doubt in _doubts(findings, trial):
            warn(doubt)
        rendered = partial(_rendered, findings, trial.number, to)
        baseline = rendered(experiment.baseline) if experiment.baseline else None
        return cls(findings, trial, rendered(trial.assignments), warn, baseline)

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

    def as_text(self, form: Format | None, release: str | None, chart: Path | None = None) -> str:
        if release and form not in (None, "helm"):
            raise InputError("--release is for Helm values; drop it, or --format")
        if form == "helm" or release or (not form and self.helm_values and not self._printable):
            body = self._values(release, chart)
        elif form or self.rendered.patches:
            body = self._patches(form)
        else:
            self.warn(
                "the experiment has no patches or Helm values, so these are just the settings"
            )
            body = as_yaml(self.trial.assignments)
        return "".join(f"# {' '.join(line.split())}\n" for line in self.provenance()) + body

    def apply(self, agree: Callable[[str], None], say: Callable[[str], None]) -> list[str]:
        """Show `agree` the diff, which raises to refuse. Returns the objects that were changed."""
        from kubetrial.delivery import permanent_change  # slow to import
        from kubetrial.kube.status import workloads  # slow to import

        self._refuse_if_not_applicable()
        with self.connected() as api:
            if edits := permanent_change.edits_for(api, self.rendered):
                agree("\n".join((f"On {api.transport.kubeconfig}", *_diff(edits))))
            for edit in edits:
                permanent_change.carry_out(api, edit)
                say(f"changed {edit.ref}")
            timeout = self.findings.experiment.trial.ready_timeout
            for ref in filter(workloads.is_workload, (edit.ref for edit in edits)):
                for waiting in permanent_change.await_rollout(api, ref, timeout):
                    say(waiting)
        return [str(edit.ref) for edit in edits]

    @contextmanager
    def connected(self) -> Iterator["Api"]:
        """A connection to the cluster that the experiment ran on."""
        from kubetrial.kube.client.api import connected  # slow to import
        from kubetrial.kube.client.kubeconfig import Kubeconfig

        record = self.findings.record
        config = Kubeconfig.load(record.settings.context)
        if config.server != record.cluster:
            raise InputError(
                f"{record.name} ran on {record.cluster}, not on {config}; "
                "set KUBECONFIG to the file that it ran with"
            )
        with connected(config) as api:
            yield api

    def changed_objects(self, api: "Api") -> list[proposal.Pair]:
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
        best, trial = self.findings.recommendation, self.trial
        yield f"From kubetrial experiment {self.findings.record.name}, trial {trial.number}."
        if best and best.assignments == trial.assignments:
            yield best.summary
        else:
            yield f"Unconfirmed: it measured {describe_values(trial.measured)}."

    @property
    def _printable(self) -> list[RenderedPatch]:
        return [patch for patch in self.rendered.patches if patch.target.kind != "Secret"]

    def _patches(self, form: Format | None) -> str:
        for patch in self.rendered.patches:
            if patch.target.kind == "Secret":
                self.warn(f"the patch to {patch.target} is secret, so only --apply makes it")
        if not (patches := self._printable):
            raise InputError(f"{self.findings.record.name} has no patches to print")
        patches = self._spelled_out(patches)
        if self.helm_values:
            self.warn("it has Helm values too, which --format helm prints")
        if form != "kustomize" and all(map(kustomize.stands_alone, patches)):
            return kustomize.as_patches(patches)
        if form == "patch":
            raise InputError(
                "a JSON patch, one with a selector, or one to a custom resource's lists needs "
                "--format kustomize"
            )
        return kustomize.as_component(patches, self._names_in_files(patches))

    def _spelled_out(self, patches: list[RenderedPatch]) -> list[RenderedPatch]:
        """With JSON patches in place of those that Kustomize would merge otherwise than we did."""
        kinds = {
            patch.target.kind
            for patch in patches
            if patch.type == "strategic" and kustomize.needs_schema(patch)
        }
        if not kinds:
            return patches
        try:
            with self.connected() as api:
                pairs = self.changed_objects(api)
        except InputError as error:
            raise InputError(
                f"a patch to the lists of a {min(kinds)} is made from the live object: {error}"
            ) from error
        spelled_out = [patch for patch in patches if patch.target.kind not in kinds]
        for live, changed in pairs:
            operations = list(operations_between(live, changed))
            if live["kind"] in kinds and operations:
                spelled_out.append(RenderedPatch(Ref.of(live), None, "json", operations, None))
        return spelled_out

    def _names_in_files(self, patches: Sequence[RenderedPatch]) -> dict[Ref, list[str]]:
        """A Component is applied before `namePrefix`, and ignores a target that it cannot find."""
        targets = [patch.target for patch in patches if "-" in patch.target.name]
        if not targets:
            return {}
        found = {}
        try:
            with self.connected() as api:
                for ref in targets:
                    neighbours = [obj["metadata"]["name"] for obj in api.find(ref)]
                    found[ref] = kustomize.names_before_affixes(ref.name, neighbours)
        except KubetrialError as error:
            self.warn(f"the cluster could not be asked what else has such names: {error}")
        for ref in targets:
            if len(found.get(ref, ())) < len(kustomize.names_before_affixes(ref.name, ())):
                self.warn(
                    f"if a namePrefix or nameSuffix made the name {ref.name}, this may patch "
                    "nothing; check `kustomize build`, or use --write, which does"
                )
        return found

    def _values(self, name: str | None, chart: Path | None) -> str:
        if self.helm_values:
            if chart:
                raise InputError("the experiment sets the values itself; drop --chart")
            return as_yaml(as_values(self.chart_named(name).helm_values))
        problem = f"{self.findings.record.name} sets no Helm values"
        if not self._printable:
            raise InputError(problem)
        try:
            with self.connected() as api:
                pairs = self.changed_objects(api)
                owners = [release_of(live) for live, _ in pairs]
                releases = {each.name: as_installed(api, each) for each in set(owners) if each}
        except InputError as error:
            raise InputError(f"{problem}, and its release cannot be looked up: {error}") from error
        if not releases:
            raise InputError(f"{problem}, and no Helm release owns what it patches")
        if name not in releases and (name or len(releases) > 1):
            raise InputError(f"choose a release with --release: {', '.join(sorted(releases))}")
        release = releases[name or next(iter(releases))]
        owned = [pair for pair, owner in zip(pairs, owners, strict=True) if owner == release]
        for live, _ in (pair for pair in pairs if pair not in owned):
            self.warn(f"{Ref.of(live)} is not part of release {release.name}, so it is left out")
        return proposal.values_for(owned, release, chart)

    def _refuse_if_not_applicable(self) -> None:
        name, patches = self.findings.record.name, self.rendered.patches
        if self.findings.record.cluster == LOCAL:
            raise InputError(f"{name} ran locally, so there is nothing to change; drop --apply")
        if any(patch.target.kind == HOSTING for patch in patches):
            raise InputError(f"a {HOSTING} follows its file; edit that, and `kubetrial apply` it")
        if self.helm_values:
            raise InputError(
                "the Helm releases were the trials' own; drop --apply, and give the values to "
                "`helm upgrade --values`"
            )
        if not patches:
            raise InputError(f"{name} has no patches to apply")


def _rendered(
    findings: Findings, number: int, to: str | None, assignments: Assignments
) -> RenderedTrial:
    """With just the patches that outlast a trial."""
    experiment = findings.experiment
    if to:
        template = experiment.spec.trial_template
        spec = template.spec.model_copy(update={"target_namespace": to})
        changed = {"trial_template": template.model_copy(update={"spec": spec})}
        experiment = experiment.model_copy(
            update={"spec": experiment.spec.model_copy(update=changed)}
        )
    home = experiment.spec.trial_template.metadata.namespace or findings.record.namespace
    rendered = render_trial(experiment, assignments, number=number, namespace=home or "default")
    lasting = tuple(
        p for p in rendered.patches if not (p.for_job or p.trial_only) and p.data is not None
    )
    if to:
        lasting = tuple(replace(p, target=p.target._replace(namespace=to)) for p in lasting)
    return replace(rendered, patches=lasting)


def _trial(findings: Findings, number: int | None) -> TrialRecord:
    name = findings.record.name
    if number is None:
        if findings.chosen is None:
            raise KubetrialError(f"{name} has no recommendation; see `kubetrial trials {name}`")
        return findings.chosen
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


def _diff(edits: Sequence["PermanentChange"]) -> Iterator[str]:
    for edit in edits:
        yield str(edit.ref)
        for change in edit.changes:
            if "order" in change or ("was" not in change and change.get("now") in ({}, [])):
                continue
            yield f"  {describe(change['path'])}"
            for sign, side in (("-", "was"), ("+", "now")):
                if side in change:
                    value = "***" if edit.ref.kind == "Secret" else change.get(side)
                    text = value if isinstance(value, str) else json.dumps(value)
                    yield from (f"    {sign} {line}" for line in text.splitlines() or [""])
