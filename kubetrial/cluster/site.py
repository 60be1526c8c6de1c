"""A Kubernetes cluster as a place for trials."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kubetrial.cluster import pods
from kubetrial.cluster.api import Api, UnknownKind
from kubetrial.cluster.application import Application
from kubetrial.cluster.bench import ClusterBench
from kubetrial.cluster.helm import Helm
from kubetrial.cluster.kubeconfig import Kubeconfig
from kubetrial.cluster.layout import Layout, Place, apart
from kubetrial.cluster.lease import NamespaceBusy
from kubetrial.cluster.maker import Maker, placed, refuse_cluster_roles
from kubetrial.cluster.needs import needs_of
from kubetrial.cluster.offers import offer_of
from kubetrial.cluster.originals import originals_of
from kubetrial.cluster.patcher import Patcher
from kubetrial.cluster.preview import Preview
from kubetrial.cluster.setup import Setup
from kubetrial.cluster.setup_inputs import has_chart
from kubetrial.cluster.survey import Survey
from kubetrial.cluster.tenure import Tenure, is_active, namespace_ref
from kubetrial.cluster.transport import ApiError
from kubetrial.cluster.undo import Undo
from kubetrial.cluster.view import View
from kubetrial.cluster.watch import Watches
from kubetrial.errors import InfrastructureFault, InputError, KubetrialError
from kubetrial.objects import Object, Ref
from kubetrial.site import BUSY, Attempt, Offer, Plan, Tenancy, content_digest, owner_of
from kubetrial.spec import Experiment, SetupTask
from kubetrial.store import Entry
from kubetrial.templates import RenderedTrial
from kubetrial.waiting import Stop, backoff

_FIRST_CONTACT = 3.0  # a cluster that is down before we start is reported, not waited for
_RESTORE_PATIENCE = 60.0


class ClusterSite:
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
        self._parting: dict[str, Ref] = {}
        self._offered: dict[str, Place] = {}
        self._allow_cluster_roles = allow_cluster_roles
        self._api = Api.connect(kubeconfig)
        self._watches = Watches(self._api)
        self._cache = tempfile.TemporaryDirectory(prefix="kubetrial-charts-")
        self._charts: dict[tuple[str, str, str], Path] = {}
        self._fetching = threading.Lock()

    def plan(self, experiment: Experiment) -> Plan:
        with self._reading():
            surveys = self._surveys(experiment)
            needs_of(surveys).check()
            if not self._allow_cluster_roles:
                refuse_cluster_roles([Ref.of(o) for s in surveys for o in s.missing + s.manifests])
            previews = [Preview(survey) for survey in surveys]
        warnings = [warning for preview in previews for warning in preview.warnings]
        if len(surveys) < experiment.at_once:
            warnings.append(
                f"only {len(surveys)} of {experiment.at_once} trials can run at once: "
                "each needs a namespace, and objects to patch, of its own"
            )
        actions = (action for preview in previews for action in preview.actions)
        return Plan(str(self._kubeconfig), (*dict.fromkeys(actions),), (*dict.fromkeys(warnings),))

    def roles(self, experiment: Experiment, subject: Object) -> list[Object]:
        with self._reading():
            return needs_of(self._surveys(experiment)).roles(f"kubetrial-{self._name}", subject)

    def look(self, refs: list[Ref]) -> dict[Ref, Object | None]:
        api, seen = self._api.but(patience=0), {}
        for ref in refs:
            with suppress(UnknownKind):  # a Helm release is no object
                seen[ref] = api.get(ref)
        return seen

    def enter(self, tenancy: Tenancy) -> None:
        self._begin(tenancy)
        self._reclaim()

    def visit(self, tenancy: Tenancy, experiment: Experiment, place: str, number: int) -> None:
        self._begin(tenancy, guest=number)
        with self._reading():
            layout = Layout(self._api, experiment, self._namespace, self._owner)
            for namespace in layout.place(place, []).namespaces:
                self._tenure.join(namespace)

    def offers(self, experiment: Experiment) -> list[Offer]:
        with self._reading():
            api = self._api.but(patience=_FIRST_CONTACT)
            places = list(Layout(api, experiment, self._namespace, self._owner).every_place())
            self._offered |= {place.namespace: place for place in places}
            return [offer_of(api, place) for place in places]

    def occupy(self, place: str) -> None:
        try:
            self._occupy(self._offered[place])
        except NamespaceBusy as error:
            self.vacate(place)  # two runs that each held a part would wait for ever
            raise InfrastructureFault(BUSY, str(error)) from error

    def vacate(self, place: str) -> None:
        offered, entries = self._offered[place], self._undoable()
        held = list(filter(self._tenure.holds, offered.namespaces))
        if not held or any(entry.ref == namespace_ref(place) for entry in entries):
            return  # a namespace that we made is of no use to another run
        here = [e for e in entries if e.ref.namespace in held or e.ref in offered.shared]
        self._undo(self._api).replay([e for e in here if not e.kept], self._journal.close)
        for namespace in held:
            self._tenure.give_up(namespace)

    def originals(self, experiment: Experiment, trial: RenderedTrial) -> Object:
        patcher = Patcher(self._api.but(patience=0), self._owner, self._tenancy.warn)
        tasks = filter(has_chart, experiment.trial.setup_tasks)
        charts = {t.name: content_digest(self._chart(t, experiment.directory)) for t in tasks}
        targets = originals_of(patcher, trial)
        # With nothing to go by, only the same namespace can be taken to hold the same application.
        known = targets or charts or experiment.resources
        return {"targets": targets, "charts": charts} if known else {"in": trial.target_namespace}

    def silence(self) -> float:
        return self._tenure.silence()

    def places(self, experiment: Experiment) -> list[str]:
        layout = Layout(self._api, experiment, self._namespace, self._owner)
        refusals: list[str] = []

        def available() -> Iterator[Place]:
            for place in layout.candidates():
                try:
                    self._occupy(place)
                except (NamespaceBusy, InfrastructureFault) as error:
                    refusals.append(str(error))
                    if len(refusals) > 20:
                        return
                else:
                    yield place

        found = [place.namespace for place in apart(available(), experiment.at_once)]
        if not found:
            raise KubetrialError("; ".join(refusals) or self._nowhere(experiment))
        for refusal in refusals:
            self._tenancy.warn(refusal)
        return found

    def bench(self, attempt: Attempt) -> ClusterBench:
        api, directory = self._api.but(stop=attempt.stop), attempt.experiment.directory
        view, helm = View(api, self._watches, attempt.report), Helm(self._kubeconfig, attempt.stop)
        maker = Maker(api, self._journal, self._owner, attempt.number)
        patcher = Patcher(api, self._owner, self._tenancy.warn)
        return ClusterBench(
            Setup(attempt, view, maker, helm, lambda task: self._chart(task, directory)),
            Application(attempt, view, patcher, self._journal),
            self._undo(api),
            self._tenancy.read_block,
        )

    def teardown(self, number: int, failure: str, *, keep_job_for: int | None = None) -> None:
        entries = [entry for entry in self._undoable() if entry.trial == number and not entry.kept]
        if keep_job_for:
            entries = [entry for entry in entries if not self._keep_job(entry, keep_job_for)]
        # A pod that has ended takes a second or two to go, and is in nobody's way meanwhile.
        undo = replace(self._undo(self._api), parting=self._parting)
        undo.replay(entries, self._journal.close, failure)

    def restore(self, *, kept_too: bool = False) -> None:
        api = self._api.but(stop=Stop(), patience=_RESTORE_PATIENCE)
        running, self._tenure.api = self._tenure.api, api.but(guard=lambda namespace: None)
        try:
            self._tenure.refresh()
            entries = [entry for entry in self._undoable() if kept_too or not entry.kept]
            self._undo(api).replay(entries, self._journal.close)
            self._undo(api).await_parted(self._parting)
        finally:
            self._tenure.api = running

    def disown(self) -> None:
        for entry in self._undoable():
            if entry.kind == "teardown" and (job := self._api.get(entry.ref)):
                self._api.delete(job)  # it is our own means of cleaning up, and has not run
            elif entry.kind != "release":
                Patcher(self._api, self._owner, self._tenancy.warn).disown(entry.ref)
            self._journal.close(entry)

    def leave(self) -> None:
        self._tenure.api = self._tenure.api.but(stop=Stop(), patience=_FIRST_CONTACT)
        self._tenure.release()
        self._watches.close()
        self._cache.cleanup()

    def _begin(self, tenancy: Tenancy, guest: int | None = None) -> None:
        self._tenancy, self._journal = tenancy, tenancy.journal
        description = f"experiment {self._namespace}/{self._name}"
        self._tenure = Tenure(self._api, tenancy, description, guest)
        self._api = self._api.but(stop=tenancy.stop, guard=self._tenure.guard)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            self._api.but(patience=_FIRST_CONTACT).clock()
            yield
        except InfrastructureFault as fault:
            raise KubetrialError(f"{fault.message}; check --context and KUBECONFIG") from fault
        except ApiError as error:
            if error.denied:
                raise InputError(
                    f"{error}; `kubetrial rbac FILE`, run by an admin, prints the roles to ask for"
                ) from error
            raise

    def _surveys(self, experiment: Experiment) -> list[Survey]:
        layout = Layout(self._api, experiment, self._namespace, self._owner)
        helm = Helm(self._kubeconfig, self._api.stop)
        surveys = [
            Survey(layout, place, helm, lambda task: self._chart(task, experiment.directory))
            for place in apart(layout.candidates(), max(experiment.at_once, 1))
        ]
        if not surveys:
            raise InputError(self._nowhere(experiment))
        return surveys

    def _nowhere(self, experiment: Experiment) -> str:
        if experiment.spec.namespace_selector:
            return f"no namespace in {self._kubeconfig} matches namespaceSelector; label one"
        namespace = experiment.spec.trial_template.metadata.namespace or self._namespace
        return f"there is no namespace {namespace} in {self._kubeconfig}; create it, or use -n"

    def _chart(self, task: SetupTask, directory: str) -> Path:
        key = (task.helm_chart, task.helm_repository, task.helm_chart_version)
        with self._fetching:
            if key not in self._charts:
                helm = Helm(self._kubeconfig, self._api.stop)
                self._charts[key] = helm.fetch(task, directory, Path(self._cache.name))
            return self._charts[key]

    def _undo(self, api: Api) -> Undo:
        return Undo(View(api, self._watches), Helm(self._kubeconfig, api.stop), self._tenancy.warn)

    def _reclaim(self) -> None:
        """Take back the namespaces in which an earlier run from this store left something."""
        for namespace in sorted({entry.ref.namespace for entry in self._journal.entries()} - {""}):
            if is_active(self._api, namespace) and self._may_lease(namespace):
                self._take(namespace)
        for entry in self._journal.entries():
            if entry.kind == "patch" and not self._tenure.resumed(entry.ref.namespace):
                # Someone has swept since, and the same values may now be there on purpose.
                self._journal.record(entry.but(data={}))

    def _may_lease(self, namespace: str) -> bool:
        """Documents may go to namespaces that no trial uses, and that we therefore never lease."""
        return any(
            entry.ref.namespace == namespace and (entry.kind == "patch" or entry.trial is not None)
            for entry in self._journal.entries()
        )

    def _occupy(self, place: Place) -> None:
        """Lease before creating: what a dead run left may include the namespace itself."""
        for namespace in place.namespaces:
            if not self._tenure.holds(namespace) and is_active(self._api, namespace):
                self._take(namespace)
        self._provide([obj for obj in place.documents if obj["kind"] == "Namespace"])
        for namespace in place.namespaces:
            if not is_active(self._api, namespace):
                raise InfrastructureFault("NamespaceDeleted", f"namespace {namespace} is gone")
            self._tenure.refresh(namespace)
            if not self._tenure.holds(namespace):
                self._take(namespace)
        self._provide(place.documents)

    def _take(self, namespace: str) -> None:
        undo = self._undo(self._api)
        self._tenure.take(namespace, lambda entries: undo.replay(entries, lambda entry: None))

    def _provide(self, documents: list[Object]) -> None:
        maker = Maker(self._api, self._journal, self._owner)
        for obj in documents:
            # A definition that was created a moment ago takes another to be served.
            for _ in backoff(self._api.stop, 10, longest=0.5):
                with suppress(UnknownKind):
                    self._api.resource(Ref.of(obj))
                    break
            document = placed(self._api, obj, self._namespace)
            if self._api.get(Ref.of(document)) is None:
                if not self._allow_cluster_roles:
                    refuse_cluster_roles([Ref.of(document)])
                maker.create(document)

    def _undoable(self) -> list[Entry]:
        """Entries in a namespace that we have lost are dropped: its Lease told the new holder."""
        for entry in self._journal.entries():
            if self._tenure.lost(entry.ref.namespace) and not entry.kept:
                self._journal.close(entry)
        return self._journal.entries()

    def _keep_job(self, entry: Entry, seconds: int) -> bool:
        """Leave a trial's Job to Kubernetes' own TTL, unless it is still running."""
        job = (
            self._api.get(entry.ref) if (entry.kind, entry.ref.kind) == ("object", "Job") else None
        )
        role = job and job["metadata"]["labels"].get("kubetrial.dev/trial-role")
        if job is None or role != "trialRun":
            return False
        own = View(self._api, self._watches).pods_of(job)
        if not own or not all(map(pods.has_ended, own)):
            return False
        self._api.merge(entry.ref, {"spec": {"ttlSecondsAfterFinished": seconds}})
        self._journal.record(entry.but(trial=None))
        return True
