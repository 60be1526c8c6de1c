"""Trying a trial's writes with the server's dry run, so that mistakes show before any change."""

from collections.abc import Iterator
from functools import partial

from kubetrial.cluster import workloads
from kubetrial.cluster.api import UnknownKind
from kubetrial.cluster.marks import is_owned
from kubetrial.cluster.patcher import Patcher
from kubetrial.cluster.setup import refuse_foreign_release, release_ref
from kubetrial.cluster.survey import Survey
from kubetrial.cluster.targets import Target, autoscaled, rivals
from kubetrial.cluster.transport import ApiError
from kubetrial.errors import InputError
from kubetrial.objects import Object, PatchError, Ref
from kubetrial.objects.changes import Change, describe
from kubetrial.redaction import redact
from kubetrial.site import Action
from kubetrial.templates import render_trial

_EACH_TRIAL = "for each trial"


class Preview:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._api = survey, survey.api
        self.warnings = list(survey.warnings)
        self.actions = [*self._documents(), *self._setup(), *self._patches(), *self._job()]

    def _documents(self) -> Iterator[Action]:
        for obj in self._survey.place.documents:
            if obj in self._survey.missing:
                self._try_creating(obj)
                yield Action("create", Ref.of(obj), "until the run ends")
            else:
                yield Action("noop", Ref.of(obj), "already exists")

    def _setup(self) -> Iterator[Action]:
        survey = self._survey
        for obj in survey.manifests + survey.setup_jobs:
            self._refuse_if_taken(Ref.of(obj))
            yield Action("create", Ref.of(obj), _EACH_TRIAL)
        for job in survey.setup_jobs:
            self._try_creating(job)
        for task in survey.experiment.trial.setup_tasks:
            if task.name in survey.charted:
                release = release_ref(task, survey.trial.target_namespace)
                refuse_foreign_release(survey.helm, release, survey.owner)
                yield Action("create", release, _EACH_TRIAL)

    def _patches(self) -> Iterator[Action]:
        survey = self._survey
        for ref, target in survey.targets.items():
            note = "patched" if target.patches else "restarted"
            if live := survey.live(ref):
                if workloads.is_workload(ref) and (obstacle := workloads.obstacle(live)):
                    raise InputError(f"{ref} {obstacle}")
                changes = self._try_patching(live, target)
                self.warnings += rivals(live, target, changes, autoscaled(self._api, ref.namespace))
                fields = [describe(change["path"]) for change in changes if "was" in change]
                note += f" ({', '.join(fields)})" if fields else ""
            elif not (survey.get(ref) or survey.open_ended):
                raise InputError(
                    f"there is no {ref} to patch in {self._api.transport.kubeconfig}; "
                    "deploy it, or choose its namespace with -n"
                )
            yield Action("update", ref, f"{note} {_EACH_TRIAL}, then restored")

    def _job(self) -> Iterator[Action]:
        trial = self._survey.trial
        if trial.idle_seconds is None:
            self._refuse_if_taken(Ref.of(trial.job))
            self._try_creating(trial.job)
            yield Action("create", Ref.of(trial.job), f"one {_EACH_TRIAL}")

    def _try_patching(self, live: Object, target: Target) -> list[Change]:
        """Some assignments may be refused and others not, so the highest get a second chance."""
        ref, patcher = Ref.of(live), Patcher(self._api, self._survey.owner, lambda _: None)
        problems = []
        for candidate in (target, self._at_highest(target)):
            try:
                return patcher.preview(live, partial(candidate.edit, token=None))
            except (ApiError, PatchError) as error:
                problems.append(redact(str(error)))
        raise InputError(f"the patch for {ref} is refused: {problems[0]}")

    def _at_highest(self, target: Target) -> Target:
        experiment, trial = self._survey.experiment, self._survey.trial
        highest = {p.name: p.values[-1] if p.values else p.max for p in experiment.spec.parameters}
        other = render_trial(experiment, highest, number=1, namespace=trial.namespace)
        pairs = zip(trial.patches, other.patches, strict=False)
        return Target([high for low, high in pairs if low in target.patches])

    def _try_creating(self, obj: Object) -> None:
        try:
            self._api.create(obj, dry_run=True)
        except UnknownKind:
            if not any(o["kind"] == "CustomResourceDefinition" for o in self._survey.expected):
                raise
        except ApiError as error:
            # What it depends on, such as its namespace, may only be created before it.
            if error.status in (400, 422):
                raise InputError(f"{Ref.of(obj)} is refused: {error}") from error

    def _refuse_if_taken(self, ref: Ref) -> None:
        live = self._survey.live(ref)
        if live and not is_owned(live, self._survey.owner):
            raise InputError(f"{ref} already exists and is not ours; remove it or use another name")
