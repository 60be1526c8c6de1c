"""What a trial in one namespace would touch, found by reading only, for `plan` and `rbac`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedSetup
from kubetrial.kube.client.api import UnknownKind
from kubetrial.kube.client.helm import Helm, HelmError
from kubetrial.kube.labels import is_owned
from kubetrial.kube.namespace_policy import fitted
from kubetrial.spec import SetupTask
from kubetrial.spec.objects import Object, Ref
from kubetrial.trials.cluster.changes.creator import placed
from kubetrial.trials.cluster.changes.targets import NoMatch, PatchTarget, find_targets
from kubetrial.trials.cluster.copies import patched_targets
from kubetrial.trials.cluster.namespaces.selection import NamespaceSelection, TrialNamespace
from kubetrial.trials.cluster.planning.sandbox import SandboxPreview
from kubetrial.trials.cluster.sandbox.plan import Reader, SandboxPlan, Surroundings
from kubetrial.trials.cluster.setup import manifests as setup_manifests


class Footprint:
    """All that a trial in one namespace would create and patch."""

    def __init__(
        self,
        selection: NamespaceSelection,
        place: TrialNamespace,
        helm: Helm,
        chart: Callable[[SetupTask], Path],
    ) -> None:
        self.api, self.experiment, self.owner = selection.api, selection.experiment, selection.owner
        self.place, self.trial, self.helm = place, place.sample, helm
        self.missing = [obj for obj in place.documents if self.live(Ref.of(obj)) is None]
        """The documents that would be created."""
        self.manifests: list[Object] = []
        """What we would create ourselves for each trial's setup."""
        self.charted: dict[str, list[Object]] = {}
        """What each setup task's chart would create."""
        self.warnings: list[str] = []
        for setup in self.trial.setup:
            if not setup.task.skip_create:
                self._add(setup, chart)
        jobs = (
            setup_manifests.setup_job(self.experiment, self.trial, m) for m in ("create", "delete")
        )
        self.setup_jobs = [fitted(self.api, job) for job in jobs if job]
        self.targets = self._targets()
        """What a trial would patch: nothing, if it runs on copies."""
        self.sandbox: SandboxPreview | None = None
        self.copied: list[Ref] = []
        if self.experiment.trial.run_on == "copy":
            surroundings = Surroundings(self.api, self.experiment, self.trial.target_namespace)
            patched = patched_targets(self.targets, self.get, None)
            reader = Reader(self.get, self._listed)
            self.sandbox = SandboxPreview(
                SandboxPlan(surroundings, reader, self.trial, patched, self.owner)
            )
            self.copied, self.targets = list(self.targets), {}
            self.warnings += self.sandbox.plan.notes()

    @property
    def expected(self) -> list[Object]:
        return self.missing + self.manifests + [o for each in self.charted.values() for o in each]

    @property
    def open_ended(self) -> bool:
        """Whether setup may create objects that we cannot foresee."""
        return bool(self.setup_jobs or self.charted)

    @property
    def ours(self) -> list[Object]:
        """The documents that would be deleted at the end: the missing, and an earlier run's."""
        return [
            obj
            for obj in self.place.documents
            if obj in self.missing or is_owned(self.live(Ref.of(obj)) or {}, self.owner)
        ]

    def live(self, ref: Ref) -> Object | None:
        with suppress(UnknownKind):
            return self.api.get(ref)
        return None

    def get(self, ref: Ref) -> Object | None:
        """The object as it is, or as it is going to be."""
        return next((obj for obj in self.expected if Ref.of(obj) == ref), None) or self.live(ref)

    def _listed(self, ref: Ref) -> list[Object]:
        coming = [obj for obj in self.expected if Ref.of(obj).named("") == ref.named("")]
        return self.api.find(ref) + coming

    def _add(self, setup: RenderedSetup, chart: Callable[[SetupTask], Path]) -> None:
        task, namespace = setup.task, self.trial.target_namespace
        if task.command and not task.image:
            raise InputError(
                f"setup task {task.name} has a command but no image; add one, or use --local"
            )
        made = setup_manifests.manifests(self.get, self.experiment, self.trial, task)
        if task.builtin_prometheus:
            made = [fitted(self.api, obj) for obj in made]
        self.manifests += self._placed(made, namespace)
        if setup_manifests.has_chart(task):
            values = setup_manifests.helm_values(self.get, self.trial, setup)
            try:
                rendered = self.helm.template(task.name, namespace, chart(task), values)
            except HelmError as error:
                problem = f"setup task {task.name}: the chart does not render: {error}"
                if self.experiment.baseline or not setup.helm_values:
                    raise InputError(problem) from error
                self.warnings.append(f"with every parameter at its lowest, {problem}")
                rendered = []
            self.charted[task.name] = self._placed(rendered, namespace)

    def _placed(self, objects: list[Object], namespace: str) -> list[Object]:
        known = []
        for obj in objects:
            with suppress(UnknownKind, KeyError):  # defined by the chart itself, or nameless
                known.append(placed(self.api, obj, namespace))
        return known

    def _targets(self) -> dict[Ref, PatchTarget]:
        try:
            return find_targets(self.api, self.trial, self._listed, self.get)
        except (NoMatch, UnknownKind):
            defines = any(obj["kind"] == "CustomResourceDefinition" for obj in self.expected)
            if self.open_ended or defines:
                return {}
            raise
