"""Running a trial's setup tasks on a cluster."""

import re
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.files.templates import RenderedSetup
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.helm import Helm, HelmError
from kubetrial.kube.jobs import JobWatcher
from kubetrial.kube.namespace_policy import fitted
from kubetrial.kube.status.workloads import is_workload
from kubetrial.spec import SetupTask
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.store import JournalEntry
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.cluster.changes.creator import Creator, placed
from kubetrial.trials.cluster.setup import manifests as setup_manifests
from kubetrial.waiting import in_parallel


class ChartCache:
    """Keeps downloaded charts in a temporary folder until it is closed."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="kubetrial-charts-")
        self._charts: dict[tuple[str, str, str], Path] = {}
        self._fetching = threading.Lock()

    def path(self, helm: Helm, directory: str, task: SetupTask) -> Path:
        """Where the task's chart is on disk. A relative path starts from `directory`."""
        key = (task.helm_chart, task.helm_repository, task.helm_chart_version)
        with self._fetching:
            if key not in self._charts:
                self._charts[key] = helm.fetch(task, directory, Path(self._folder.name))
            return self._charts[key]

    def close(self) -> None:
        self._folder.cleanup()


# Helm's errors that follow from the values that it was given.
_REJECTED = re.compile(
    r"is invalid|execution error|values don't meet|parse error|failed parsing|error validating"
    r"|failed to create typed patch|denied the request|quantities must match"
)


def release_ref(task: SetupTask, namespace: str) -> Ref:
    return Ref("helm.sh/v3", "HelmRelease", namespace, task.name)


def refuse_foreign_release(helm: Helm, release: Ref, owner: str) -> bool:
    """Whether a release of ours has this name. Raises if someone else's has."""
    if not helm.exists(release.name, release.namespace):
        return False
    if not helm.exists(release.name, release.namespace, owner):
        raise InputError(
            f"namespace {release.namespace} already has a Helm release {release.name} that this "
            "experiment did not install; rename the setup task, or uninstall that release"
        )
    return True


def installed_workloads(entries: list[JournalEntry], number: int) -> dict[Ref, bool]:
    """The workloads that a trial's setup provides, and for each whether its pods are new."""
    found: dict[Ref, bool] = {}
    for entry in entries:
        if entry.trial == number and entry.kind == "release":
            new = not entry.data["upgraded"]
            found |= {Ref(*ref): new for ref in entry.data.get("workloads", ())}
        elif entry.trial == number and entry.kind == "object" and is_workload(entry.ref):
            found[entry.ref] = not entry.kept
    return found


@dataclass(frozen=True)
class SetupRunner:
    """Installs the charts, creates the manifests and runs the Job of one attempt's setup."""

    attempt: AttemptInputs
    cache: ClusterCache
    creator: Creator
    helm: Helm
    chart: Callable[[SetupTask], Path]

    def run(self) -> None:
        setups = self.attempt.trial.setup
        if teardown := self._job("delete"):
            entry = self.creator.entry(Ref.of(teardown)).but(kind="teardown")
            self.creator.create(teardown, entry=entry)
        steps: list[Callable[[], None]] = [partial(self._provide, setup) for setup in setups]
        in_parallel(lambda step: step(), [self._run_job, *steps])

    def _job(self, mode: str) -> Object | None:
        job = setup_manifests.setup_job(self.attempt.experiment, self.attempt.trial, mode)
        return job and fitted(self.cache.api, job)

    def _run_job(self) -> None:
        if (job := self._job("create")) is None:
            return
        timeout = self.attempt.experiment.trial.ready_timeout
        names = [container["name"] for container in job["spec"]["template"]["spec"]["containers"]]
        run = JobWatcher(self.cache, self.creator.create(job), timeout, names)
        try:
            self.cache.wait(run.remaining, timeout, Reason.SETUP_JOB_FAILED)
        except TrialFailure as failure:
            raise TrialFailure(Reason.SETUP_JOB_FAILED, failure.message, failure.logs) from failure

    def _provide(self, setup: RenderedSetup) -> None:
        api, trial, task = self.cache.api, self.attempt.trial, setup.task
        if task.skip_create:
            self._adopt_for_deletion(task)
            return
        for obj in setup_manifests.manifests(api.get, self.attempt.experiment, trial, task):
            obj = placed(api, obj, trial.target_namespace)
            ours = task.builtin_prometheus
            self.creator.create(fitted(api, obj) if ours else obj, kept=task.skip_delete)
        if setup_manifests.has_chart(task):
            self._install(setup)

    def _adopt_for_deletion(self, task: SetupTask) -> None:
        """With `skipCreate`, teardown still removes what an earlier run of ours created."""
        trial = self.attempt.trial
        named = setup_manifests.manifests(self.cache.api.get, self.attempt.experiment, trial, task)
        refs = {self.cache.api.resolve(Ref.of(obj)) for obj in named}
        refs.add(release_ref(task, trial.target_namespace))
        for entry in self.creator.journal.entries():
            if entry.kept and entry.ref in refs and not task.skip_delete:
                self.creator.journal.record(entry.but(kept=False, trial=self.attempt.number))

    def _install(self, setup: RenderedSetup) -> None:
        api, task, namespace = self.cache.api, setup.task, self.attempt.trial.target_namespace
        ref, journal, owner = release_ref(task, namespace), self.creator.journal, self.creator.owner
        values = setup_manifests.helm_values(api.get, self.attempt.trial, setup)
        self.attempt.report(f"installing chart {task.helm_chart}")
        try:
            upgrade = refuse_foreign_release(self.helm, ref, owner)
            earlier = (e.data["since"] for e in journal.entries() if upgrade and e.ref == ref)
            since = next(earlier, None) or api.await_next_second().isoformat()
            data = {"since": since, "upgraded": upgrade}
            entry = self.creator.entry(ref, kept=task.skip_delete).but(kind="release", data=data)
            journal.record(entry)
            api.guard(namespace)
            chart = self.chart(task)
            release = self.helm.install(task.name, namespace, chart, values, owner, upgrade=upgrade)
        except HelmError as error:
            blame = TrialFailure if _REJECTED.search(str(error)) else InfrastructureFault
            raise blame(Reason.HELM_FAILED, f"cannot install {task.name}: {error}") from error
        refs = [Ref.of(placed(api, obj, namespace)) for obj in release.resources]
        journal.record(entry.but(data=data | {"workloads": list(filter(is_workload, refs))}))
