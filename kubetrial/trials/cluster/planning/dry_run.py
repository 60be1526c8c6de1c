"""Trying a trial's writes with the server's dry run, so that mistakes show before any change."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from kubetrial.errors import InputError
from kubetrial.files.templates import render_trial
from kubetrial.kube.client.api import UnknownKind
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import is_owned
from kubetrial.kube.status import workloads
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object, PatchError, Ref
from kubetrial.spec.objects.changes import Change, changed_fields
from kubetrial.trials.backend import Action
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.trials.cluster.planning.controllers import controller_warnings
from kubetrial.trials.cluster.planning.footprint import Footprint
from kubetrial.trials.cluster.planning.pod_admission import pod_warnings
from kubetrial.trials.cluster.setup.runner import refuse_foreign_release, release_ref

_EACH_TRIAL = "for each trial"


class DryRun:
    """Lists the writes of a trial in one namespace, and raises if the server would refuse one."""

    def __init__(self, footprint: Footprint) -> None:
        self._footprint, self._api = footprint, footprint.api
        self.warnings = list(footprint.warnings)
        self.actions = [
            *self._documents(),
            *self._setup(),
            *self._copies(),
            *self._patches(),
            *self._job(),
        ]

    def _documents(self) -> Iterator[Action]:
        for obj in self._footprint.place.documents:
            if obj in self._footprint.missing:
                self._try_creating(obj)
                self._try_pods(obj, every_trial=False)
                yield Action("create", Ref.of(obj), "until the run ends")
            else:
                yield Action("noop", Ref.of(obj), "already exists")

    def _setup(self) -> Iterator[Action]:
        footprint = self._footprint
        for obj in footprint.manifests + footprint.setup_jobs:
            self._refuse_if_taken(Ref.of(obj))
            yield Action("create", Ref.of(obj), _EACH_TRIAL)
            self._try_pods(obj, every_trial=True)
        for job in footprint.setup_jobs:
            self._try_creating(job)
        for obj in chain.from_iterable(footprint.charted.values()):
            self._try_pods(obj, every_trial=False)
        for task in footprint.experiment.trial.setup_tasks:
            if task.name in footprint.charted:
                release = release_ref(task, footprint.trial.target_namespace)
                refuse_foreign_release(footprint.helm, release, footprint.owner)
                yield Action("create", release, _EACH_TRIAL)

    def _copies(self) -> Iterator[Action]:
        if sandbox := self._footprint.sandbox:
            for obj, note in sandbox.objects:
                self._try_creating(obj)
                self._try_pods(obj, every_trial=False)
                yield Action("create", Ref.of(obj), note)
            yield from sandbox.other_actions()

    def _patches(self) -> Iterator[Action]:
        footprint = self._footprint
        for ref, target in footprint.targets.items():
            note = "patched" if target.patches else "restarted"
            if live := footprint.live(ref):
                changes, patched = self._try_patching(live, target)
                if workloads.is_workload(ref):
                    if obstacle := workloads.obstacle(live) or workloads.obstacle(patched):
                        raise InputError(f"{ref} {obstacle}")
                    self._try_pods(patched, every_trial=False)
                self.warnings += controller_warnings(self._api, live, target, changes)
                fields = changed_fields(changes)
                note += f" ({', '.join(fields)})" if fields else ""
            elif not (footprint.get(ref) or footprint.open_ended):
                raise InputError(
                    f"there is no {ref} to patch in {self._api.transport.kubeconfig}; "
                    "deploy it, or choose its namespace with -n"
                )
            yield Action("update", ref, f"{note} {_EACH_TRIAL}, then restored{self._entry(ref)}")

    def _entry(self, ref: Ref) -> str:
        """How the trial's pods are entered to measure them, which an audit log will show."""
        ways = {"exec": "exec", "ephemeral": "an ephemeral container"}
        used = [ways[s] for s in self._footprint.experiment.trial.usage.sources if s in ways]
        return f"; measured by {' or '.join(used)}" if used and workloads.is_workload(ref) else ""

    def _job(self) -> Iterator[Action]:
        trial = self._footprint.trial
        if trial.idle_seconds is None:
            self._refuse_if_taken(Ref.of(trial.job))
            job = self._footprint.sandbox.job if self._footprint.sandbox else trial.job
            self._try_creating(job)
            self._try_pods(job, every_trial=not any(p.for_job for p in trial.patches))
            yield Action("create", Ref.of(trial.job), f"one {_EACH_TRIAL}")

    def _try_patching(self, live: Object, target: PatchTarget) -> tuple[list[Change], Object]:
        """Try the patch and, as only some assignments may be refused, then the highest ones."""
        ref, patcher = Ref.of(live), Patcher(self._api, self._footprint.owner, lambda _: None)
        problems = []
        for candidate in (target, self._at_highest(target)):
            try:
                edit = partial(candidate.edit, token=None)
                return patcher.preview(live, edit), edit(patcher.original(live))
            except (ApiError, PatchError) as error:
                problems.append(redact(str(error)))
        raise InputError(f"the patch for {ref} is refused: {problems[0]}")

    def _at_highest(self, target: PatchTarget) -> PatchTarget:
        experiment, trial = self._footprint.experiment, self._footprint.trial
        highest = {p.name: p.values[-1] if p.values else p.max for p in experiment.spec.parameters}
        other = render_trial(experiment, highest, number=1, namespace=trial.namespace)
        pairs = zip(trial.patches, other.patches, strict=False)
        return PatchTarget([high for low, high in pairs if low in target.patches])

    def _try_creating(self, obj: Object) -> None:
        try:
            self._api.create(obj, dry_run=True)
        except UnknownKind:
            if not any(o["kind"] == "CustomResourceDefinition" for o in self._footprint.expected):
                raise
        except ApiError as error:
            # What it depends on, such as its namespace, may only be created before it.
            if error.status in (400, 422):
                raise InputError(f"{Ref.of(obj)} is refused: {error}") from error

    def _try_pods(self, obj: Object, *, every_trial: bool) -> None:
        self.warnings += pod_warnings(self._footprint, obj, every_trial=every_trial)

    def _refuse_if_taken(self, ref: Ref) -> None:
        live = self._footprint.live(ref)
        if live and not is_owned(live, self._footprint.owner):
            raise InputError(f"{ref} already exists and is not ours; remove it or use another name")
