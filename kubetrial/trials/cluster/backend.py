"""The backend that runs trials on a Kubernetes cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError
from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import CONNECT_TIMEOUT, Api, UnknownKind
from kubetrial.kube.client.helm import Helm
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Watches
from kubetrial.kube.status import pods
from kubetrial.kube.usage.ephemeral import ImageUsers
from kubetrial.spec import Experiment, SetupTask
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.trials.backend import AttemptInputs, BackendContext, Plan, WorkerInfo
from kubetrial.trials.cluster.changes.creator import Creator, expires
from kubetrial.trials.cluster.changes.originals import originals_of
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.trials.cluster.changes.undo import Undoer
from kubetrial.trials.cluster.namespaces.lease import NamespaceBusy
from kubetrial.trials.cluster.namespaces.lease_manager import LeaseManager
from kubetrial.trials.cluster.namespaces.occupancy import HeldNamespaces
from kubetrial.trials.cluster.namespaces.selection import (
    NamespaceSelection,
    TrialNamespace,
    apart,
    offer_of,
)
from kubetrial.trials.cluster.planning import planner
from kubetrial.trials.cluster.planning.footprint import Footprint
from kubetrial.trials.cluster.planning.rbac import permissions_for
from kubetrial.trials.cluster.sandbox.hub import Hub
from kubetrial.trials.cluster.sandbox.priority import PRIORITY_CLASS
from kubetrial.trials.cluster.setup.manifests import has_chart
from kubetrial.trials.cluster.setup.runner import ChartCache, SetupRunner
from kubetrial.trials.cluster.trial.application import Application
from kubetrial.trials.cluster.trial.copy import TrialCopy
from kubetrial.trials.cluster.trial.executor import ClusterExecutor
from kubetrial.trials.cluster.trial.resize import FinishedRollout
from kubetrial.trials.cluster.trial.usage import UsageRecorder
from kubetrial.trials.conventions import content_digest, owner_of
from kubetrial.waiting import Stop

_RESTORE_OUTAGE_TIMEOUT = 60.0


class ClusterBackend:
    """Runs one experiment's trials in the namespaces of one cluster, and restores it afterwards."""

    def __init__(
        self,
        kubeconfig: Kubeconfig,
        namespace: str,
        name: str,
        *,
        allow_cluster_roles: bool = False,
    ) -> None:
        self._kubeconfig, self._namespace, self._name = kubeconfig, namespace, name
        self.address = kubeconfig.server
        self._owner = owner_of(namespace, name)
        self._terminating: dict[str, Ref] = {}
        self._offered: dict[str, TrialNamespace] = {}
        self._allow_cluster_roles = allow_cluster_roles
        self._api = Api.connect(kubeconfig)
        self._watches = Watches(self._api)
        self._charts = ChartCache()
        self._image_users = ImageUsers()
        self._finished_rollouts: dict[str, FinishedRollout] = {}
        self._hubs: dict[str, Hub] = {}
        """By namespace, what the run's sandboxes there share."""

    def plan(self, experiment: Experiment) -> Plan:
        with self._reading(), self._api.transport.notices.collecting() as said:
            footprints = self._footprints(experiment)
            plan = planner.plan(footprints, allow_cluster_roles=self._allow_cluster_roles)
        return replace(plan, warnings=(*plan.warnings, *said))

    def roles(self, experiment: Experiment, subject: Object) -> list[Object]:
        with self._reading():
            permissions = permissions_for(self._footprints(experiment))
        roles = permissions.roles(f"kubetrial-{self._name}", subject)
        return [*roles, PRIORITY_CLASS] if experiment.trial.run_on == "copy" else roles

    def get_objects(self, refs: list[Ref]) -> dict[Ref, Object | None]:
        api, seen = self._api.but(timeout=0), {}
        for ref in refs:
            with suppress(UnknownKind):  # a Helm release is no object
                seen[ref] = api.get(ref)
        return seen

    def enter(self, context: BackendContext) -> None:
        self._begin(context)
        self._held.reclaim()

    def join(
        self, context: BackendContext, experiment: Experiment, place: str, number: int
    ) -> None:
        self._begin(context, forwarded_trial=number)
        with self._reading():
            selection = self._selection(experiment)
            held = selection.place(place, [])
            for namespace in held.namespaces:
                self._leases.join(namespace, shared=held.is_shareable)

    def offers(self, experiment: Experiment) -> list[WorkerInfo]:
        with self._reading():
            api = self._api.but(timeout=CONNECT_TIMEOUT)
            places = list(
                NamespaceSelection(api, experiment, self._namespace, self._owner).every_place()
            )
            self._offered |= {place.namespace: place for place in places}
            return [offer_of(api, place) for place in places]

    def occupy(self, place: str) -> None:
        try:
            self._held.occupy(self._offered[place])
        except NamespaceBusy as error:
            self.vacate(place)  # two runs that each held a part would wait for ever
            raise InfrastructureFault(Reason.WORKER_BUSY, str(error)) from error

    def vacate(self, place: str) -> None:
        self._hubs.pop(place, None)
        self._held.vacate(self._offered[place])

    def originals(self, experiment: Experiment, trial: RenderedTrial) -> Object:
        patcher = Patcher(self._api.but(timeout=0), self._owner, self._context.warn)
        tasks = filter(has_chart, experiment.trial.setup_tasks)
        charts = {t.name: content_digest(self._charts_of(experiment)(t)) for t in tasks}
        targets = originals_of(patcher, trial)
        # With nothing to go by, only the same namespace can be taken to hold the same application.
        known = targets or charts or experiment.resources
        return {"targets": targets, "charts": charts} if known else {"in": trial.target_namespace}

    def silence(self) -> float:
        return self._leases.silence()

    def places(self, experiment: Experiment) -> list[str]:
        selection = self._selection(experiment)
        refusals: list[str] = []

        def available() -> Iterator[TrialNamespace]:
            for place in selection.candidates():
                try:
                    self._held.occupy(place)
                except (NamespaceBusy, InfrastructureFault) as error:
                    refusals.append(str(error))
                    if len(refusals) > 20:
                        return
                else:
                    yield place

        found = [place.namespace for place in apart(available(), experiment.at_once)]
        if not found:
            raise KubetrialError("; ".join(refusals) or selection.why_none())
        for refusal in refusals:
            self._context.warn(refusal)
        return found

    def executor(self, attempt: AttemptInputs) -> ClusterExecutor:
        def guard(namespace: str) -> None:
            self._leases.guard(namespace)
            self._context.stop.check()  # restoring may have begun, and would miss this write

        api = self._api.but(stop=attempt.stop, guard=guard)
        cache, helm = (
            ClusterCache(api, self._watches, attempt.report),
            Helm(self._kubeconfig, attempt.stop),
        )
        creator = Creator(api, self._journal, self._owner, attempt.number)
        patcher = Patcher(api, self._owner, self._context.warn)
        setup = SetupRunner(attempt, cache, creator, helm, self._charts_of(attempt.experiment))
        copy = None
        if attempt.experiment.trial.run_on == "copy":
            creator = replace(creator, anchor=self._leases.anchor)
            hub = Hub(self._api, self._owner, self._context.warn, self._forwarded_trial)
            hub = self._hubs.setdefault(attempt.trial.namespace, hub)
            copy = TrialCopy(attempt, cache, creator, hub)
        return ClusterExecutor(
            setup,
            Application(attempt, cache, patcher, creator, self._finished_rollouts, copy),
            UsageRecorder(attempt, cache, self._image_users),
            self._undo(api),
            self._context.read_block,
        )

    def teardown(self, number: int, failure: str, *, keep_job_for: int | None = None) -> None:
        entries = [
            entry for entry in self._held.undoable() if entry.trial == number and not entry.kept
        ]
        if keep_job_for:
            entries = [entry for entry in entries if not self._keep_job(entry, keep_job_for)]
        # A pod that has ended takes a second or two to go, and is in nobody's way meanwhile.
        undo = replace(self._undo(self._api), terminating=self._terminating)
        undo.replay(entries, self._journal.close, failure)

    def restore(self, *, kept_too: bool = False) -> None:
        api = self._api.but(stop=Stop(), timeout=_RESTORE_OUTAGE_TIMEOUT)
        running, self._leases.api = self._leases.api, api.but(guard=lambda namespace: None)
        try:
            self._leases.refresh()
            entries = [entry for entry in self._held.undoable() if kept_too or not entry.kept]
            self._hubs.clear()
            # The policy that seals a run's sandboxes must outlast their pods.
            seal = [entry for entry in entries if expires(entry) and entry.trial is None]
            self._undo(api).replay([e for e in entries if e not in seal], self._journal.close)
            self._undo(api).await_terminated(self._terminating)
            undo = replace(self._undo(api), terminating=self._terminating)
            undo.replay(seal, self._journal.close)
            undo.await_terminated(self._terminating)
        finally:
            self._leases.api = running

    def disown(self) -> None:
        for entry in self._held.undoable():
            if entry.kind == "teardown" and (job := self._api.get(entry.ref)):
                self._api.delete(job)  # it is our own means of cleaning up, and has not run
            elif entry.kind != "release":
                Patcher(self._api, self._owner, self._context.warn).disown(entry.ref)
            self._journal.close(entry)

    def leave(self) -> None:
        self._leases.api = self._leases.api.but(stop=Stop(), timeout=CONNECT_TIMEOUT)
        self._leases.release()
        self._watches.close()
        self._charts.close()

    def _begin(self, context: BackendContext, forwarded_trial: int | None = None) -> None:
        self._context, self._journal = context, context.journal
        self._forwarded_trial = forwarded_trial
        self._api.transport.notices.send_to(context.warn)
        description = f"experiment {self._namespace}/{self._name}"
        self._leases = LeaseManager(self._api, context, description, self._owner, forwarded_trial)
        self._api = self._api.but(stop=context.stop, guard=self._leases.guard)
        self._held = HeldNamespaces(
            self._api,
            self._leases,
            self._journal,
            self._undo(self._api),
            self._owner,
            self._namespace,
            self._allow_cluster_roles,
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            self._api.but(timeout=CONNECT_TIMEOUT).clock()
            yield
        except InfrastructureFault as fault:
            raise KubetrialError(f"{fault.message}; check --context and KUBECONFIG") from fault
        except ApiError as error:
            if error.denied:
                raise InputError(
                    f"{error}; `kubetrial rbac FILE`, run by an admin, prints the roles to ask for"
                ) from error
            raise

    def _selection(self, experiment: Experiment) -> NamespaceSelection:
        return NamespaceSelection(self._api, experiment, self._namespace, self._owner)

    def _footprints(self, experiment: Experiment) -> list[Footprint]:
        helm = Helm(self._kubeconfig, self._api.stop)
        return planner.footprints(self._selection(experiment), helm, self._charts_of(experiment))

    def _charts_of(self, experiment: Experiment) -> Callable[[SetupTask], Path]:
        helm = Helm(self._kubeconfig, self._api.stop)
        return partial(self._charts.path, helm, experiment.directory)

    def _undo(self, api: Api) -> Undoer:
        return Undoer(
            ClusterCache(api, self._watches), Helm(self._kubeconfig, api.stop), self._context.warn
        )

    def _keep_job(self, entry: JournalEntry, seconds: int) -> bool:
        """Leave a trial's Job to Kubernetes' own TTL, unless it is still running."""
        job = (
            self._api.get(entry.ref) if (entry.kind, entry.ref.kind) == ("object", "Job") else None
        )
        role = job and job["metadata"]["labels"].get("kubetrial.dev/trial-role")
        if job is None or role != "trialRun":
            return False
        own = ClusterCache(self._api, self._watches).pods_of(job)
        if not own or not all(map(pods.has_ended, own)):
            return False
        self._api.merge(entry.ref, {"spec": {"ttlSecondsAfterFinished": seconds}})
        self._journal.record(entry.but(trial=None))
        return True
