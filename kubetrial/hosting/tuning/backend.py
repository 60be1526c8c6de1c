"""A backend on which an experiment's patches may also go to hosting deployments.

It takes those patches out of each trial, and leaves all the rest to the cluster's own backend.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from kubetrial.errors import InputError, TrialFailure
from kubetrial.files.hosting import API_VERSION, KIND
from kubetrial.files.templates import RenderedPatch, RenderedTrial, Window
from kubetrial.hosting.tuning.override import (
    TrialOverride,
    refuse_if_autoscaled,
    refuse_unless_tunable,
    restore_after_experiment,
    trial_spec,
)
from kubetrial.metrics import TrialEnvironment
from kubetrial.spec import Experiment, Patch
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.usage import TrialUsage
from kubetrial.store import Database, HostingRecord, Hostings, Identity, Journal, JournalEntry
from kubetrial.trials.backend import (
    Action,
    AttemptInputs,
    Backend,
    BackendContext,
    Plan,
    TrialExecutor,
)
from kubetrial.trials.conventions import owner_of, sample_trial


class HostingBackend:
    """Wraps the cluster's backend, and rolls out the patches that are for HostingDeployments."""

    def __init__(self, inner: Backend, identity: Identity) -> None:
        self._inner, self._identity = inner, identity
        self._database = Database()
        self._overrides: dict[Ref, TrialOverride] = {}

    def _without_hosting(self, experiment: Experiment) -> Experiment:
        """What the cluster's backend is to see. A deployment serves one trial at a time."""

        def is_hosting(patch: Patch) -> bool:
            alone = _with_spec(experiment, patches=(patch,))
            return bool(_by_target(sample_trial(alone, self._identity.namespace)))

        others = tuple(patch for patch in experiment.spec.patches if not is_hosting(patch))
        if others == experiment.spec.patches:
            return experiment
        return _with_spec(experiment, patches=others, parallelism=1)

    def plan(self, experiment: Experiment) -> Plan:
        spec = experiment.spec
        home = spec.trial_template.metadata.namespace or self._identity.namespace
        targets = _by_target(sample_trial(experiment, home))
        if targets and (spec.namespace_selector or spec.namespace_template):
            raise InputError(
                f"an experiment on a {KIND} runs in one namespace; remove `namespaceSelector` "
                "and `namespaceTemplate`"
            )
        for ref, patches in targets.items():
            refuse_unless_tunable(record := self._record(ref))
            try:
                trial_spec(record, patches)
            except TrialFailure as failure:
                raise InputError(failure.message) from failure
            refuse_if_autoscaled(record, patches)
        plan = self._inner.plan(self._without_hosting(experiment))
        actions = (
            Action("update", ref, "rolled out for each trial, then restored") for ref in targets
        )
        serial = (
            [f"trials on a {KIND} run one at a time"] if targets and experiment.at_once > 1 else []
        )
        return Plan(plan.where, (*actions, *plan.actions), (*plan.warnings, *serial))

    def get_objects(self, refs: list[Ref]) -> dict[Ref, Object | None]:
        return self._inner.get_objects([ref for ref in refs if ref.kind != KIND])

    def enter(self, context: BackendContext) -> None:
        self._context, self._journal = context, context.journal
        self._inner.enter(replace(context, journal=_ClusterJournal(context.journal)))

    def places(self, experiment: Experiment) -> list[str]:
        found = self._inner.places(self._without_hosting(experiment))
        for ref in _by_target(sample_trial(experiment, found[0])):
            self._override(ref)
        return found

    def executor(self, attempt: AttemptInputs) -> TrialExecutor:
        if not (targets := _by_target(attempt.trial)):
            return self._inner.executor(attempt)
        others = tuple(patch for patch in attempt.trial.patches if patch.target.kind != KIND)
        rest = replace(attempt, trial=replace(attempt.trial, patches=others))
        return _HostingExecutor(self._inner.executor(rest), attempt, targets, self._override)

    def teardown(self, number: int, failure: str, *, keep_job_for: int | None = None) -> None:
        self._inner.teardown(number, failure, keep_job_for=keep_job_for)

    def restore(self, *, kept_too: bool = False) -> None:
        """The load stops first."""
        with ExitStack() as stack:
            for entry in self._entries():
                stack.callback(self._restore, entry)
            self._inner.restore(kept_too=kept_too)

    def disown(self) -> None:
        """The trial's spec stays, and so the deployment is paused, or a schedule would undo it."""
        for entry in self._entries():
            record = Hostings(self._database).get(self._identity_of(entry.ref))
            if record and record.experiment == self._identity.name:
                Hostings(self._database).want(record.identity, "pause")
                self._context.warn(f"{entry.ref} is paused; `kubetrial resume` restores it")
            self._journal.close(entry)
        self._inner.disown()

    def leave(self) -> None:
        while self._overrides:
            self._overrides.popitem()[1].close()
        self._inner.leave()

    def _override(self, ref: Ref) -> TrialOverride:
        if ref not in self._overrides:
            _, namespace, name = self._identity
            self._journal.record(
                JournalEntry(kind="patch", ref=ref, owner=owner_of(namespace, name))
            )
            self._overrides[ref] = TrialOverride(
                self._database, self._record(ref), name, self._context.stop
            )
        return self._overrides[ref]

    def _restore(self, entry: JournalEntry) -> None:
        if override := self._overrides.pop(entry.ref, None):
            try:
                override.restore()
            finally:
                override.close()
        elif record := Hostings(self._database).get(self._identity_of(entry.ref)):
            restore_after_experiment(self._database, record, self._identity.name)
        self._journal.close(entry)

    def _entries(self) -> list[JournalEntry]:
        return [entry for entry in self._journal.entries() if entry.ref.kind == KIND]

    def _identity_of(self, ref: Ref) -> Identity:
        return Identity(self._identity.cluster, ref.namespace, ref.name)

    def _record(self, ref: Ref) -> HostingRecord:
        if record := Hostings(self._database).get(self._identity_of(ref)):
            return record
        raise InputError(f"a patch is for {ref}, which is not stored; `kubetrial apply` it first")


class _ClusterJournal(Journal):
    """The run's journal without the hosting entries, which the cluster's backend cannot undo."""

    def __init__(self, whole: Journal) -> None:
        self._whole = whole
        self.on_record = lambda entry: None

    def entries(self) -> list[JournalEntry]:
        return [entry for entry in self._whole.entries() if entry.ref.kind != KIND]

    def record(self, entry: JournalEntry) -> None:
        self._whole.record(entry)
        self.on_record(entry)

    def close(self, entry: JournalEntry) -> None:
        self._whole.close(entry)


class _HostingExecutor:
    """Runs one attempt as the cluster would, and adds the hosting rollouts to its patch step."""

    def __init__(
        self,
        inner: TrialExecutor,
        attempt: AttemptInputs,
        targets: dict[Ref, list[RenderedPatch]],
        override: Callable[[Ref], TrialOverride],
    ) -> None:
        self._inner, self._attempt, self._targets, self._override = (
            inner,
            attempt,
            targets,
            override,
        )

    def adopt(self) -> bool:
        """Never: since the run died, a schedule may have restored the deployment under its load."""
        return False

    def setup(self) -> None:
        self._inner.setup()

    def patch(self) -> None:
        self._inner.patch()
        for ref, patches in self._targets.items():
            self._override(ref).roll_out(patches, self._attempt)

    def stabilize(self) -> None:
        self._inner.stabilize()

    def run(self) -> Window:
        return self._inner.run()

    def usage(self) -> TrialUsage:
        return self._inner.usage()

    def environment(self, window: Window) -> TrialEnvironment:
        return self._inner.environment(window)

    def verify(self, window: Window) -> None:
        self._inner.verify(window)
        for ref in self._targets:
            self._override(ref).verify(window.start)


def _by_target(trial: RenderedTrial) -> dict[Ref, list[RenderedPatch]]:
    targets: dict[Ref, list[RenderedPatch]] = {}
    for patch in trial.patches:
        if patch.target.kind == KIND:
            if patch.selector or patch.conditions:
                raise InputError(
                    f"a patch for a {KIND} takes no `selector` or `readinessGates`; name it"
                )
            targets.setdefault(patch.target._replace(api_version=API_VERSION), []).append(patch)
    return targets


def _with_spec(experiment: Experiment, **changes: object) -> Experiment:
    return experiment.model_copy(update={"spec": experiment.spec.model_copy(update=changes)})
