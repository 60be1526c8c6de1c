"""One attempt at a trial, as local processes."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NoReturn

from kubetrial.errors import InputError, TrialFailure
from kubetrial.files.templates import Window
from kubetrial.metrics import Reply, fetch
from kubetrial.redaction import remember, tail
from kubetrial.spec import Credential
from kubetrial.spec.objects import Object, PatchError, Ref, apply_patch
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import UNMEASURED, TrialUsage
from kubetrial.store import Journal, JournalEntry
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.bounds import EarlyStop
from kubetrial.trials.conventions import (
    job_timeout,
    measured_window,
    setup_container,
)
from kubetrial.trials.local.processes import Launcher, Process, wait
from kubetrial.trials.local.variables import VariableSources
from kubetrial.trials.sidecars import awaited_containers


def raise_if_failed(processes: Sequence[Process], reason: str) -> None:
    for process in processes:
        if code := process.code:
            ending = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
            raise TrialFailure(reason, f"{process.name} {ending}", tail(process.output()))


@dataclass
class LocalExecutor:
    """Does the steps of one attempt, with a process in place of each container."""

    attempt: AttemptInputs
    launcher: Launcher
    journal: Journal
    read_block: Callable[[str], str]
    started: list[Process]
    """Shared with the backend, which ends them at teardown."""
    _documents: dict[tuple[str, str], Object] = field(default_factory=dict)
    _job: list[Process] = field(default_factory=list)

    def adopt(self) -> bool:
        return False  # the exit code of a process is lost with its parent

    def setup(self) -> None:
        experiment, trial = self.attempt.experiment, self.attempt.trial
        self._documents = {(o["kind"], o["metadata"]["name"]): o for o in experiment.resources}
        tasks = experiment.trial.setup_tasks
        deleting = [
            setup_container(trial, task, "delete") for task in tasks if not task.skip_delete
        ]
        data = {
            "mark": self.launcher.mark,
            "directory": self.launcher.directory,
            "scratch": str(self.launcher.scratch),
            "teardown": [[task, self._sources.variables(task)] for task in deleting],
        }
        ref = Ref("", "Processes", trial.namespace, trial.name)
        self.journal.record(
            JournalEntry(
                kind="process", ref=ref, owner=experiment.name, trial=self.attempt.number, data=data
            )
        )
        creating = [
            self._start(setup_container(trial, t, "create")) for t in tasks if not t.skip_create
        ]
        self._await(
            creating, len(creating), experiment.trial.ready_timeout, Reason.SETUP_JOB_FAILED
        )

    def patch(self) -> None:
        for patch in self.attempt.trial.patches:
            if not patch.for_job and patch.data is not None:
                key = (patch.target.kind, patch.target.name)
                try:
                    self._documents[key] = apply_patch(self._documents[key], patch.type, patch.data)
                except PatchError as error:
                    raise TrialFailure(
                        Reason.PATCH_FAILED, f"cannot patch {' '.join(key)}: {error}"
                    ) from error

    def stabilize(self) -> None:
        spec = self.attempt.experiment.trial
        gates = max((gate.initial_delay_seconds for gate in spec.readiness_gates), default=0)
        self.attempt.stop.sleep(gates + spec.initial_delay_seconds)

    def run(self) -> Window:
        if (idle := self.attempt.trial.idle_seconds) is None:
            began = self._run_job()
        else:
            began = datetime.now(UTC)
            self.attempt.stop.sleep(idle)
        return measured_window(self.attempt.experiment.trial, began, datetime.now(UTC))

    def usage(self) -> TrialUsage:
        return UNMEASURED

    def environment(self, window: Window) -> "LocalEnvironment":
        return LocalEnvironment(self._job, self._sources, self.read_block)

    def verify(self, window: Window) -> None:
        """Nothing else can reach a local trial's settings, so there is nothing to check."""

    @property
    def _sources(self) -> VariableSources:
        return VariableSources(self.attempt.trial, self._documents)

    def _start(self, container: Object) -> Process:
        self.started.append(self.launcher.start(container, self._sources.variables(container)))
        return self.started[-1]

    def _run_job(self) -> datetime:
        job = self.attempt.trial.job["spec"]
        limits = [spec.get("activeDeadlineSeconds") for spec in (job, job["template"]["spec"])]
        limit = min(filter(None, limits), default=None)
        end = time.monotonic() + (limit or job_timeout(self.attempt))
        retries = job.get("backoffLimit", 0)
        while True:
            try:
                return self._run_pod(
                    job["template"]["spec"],
                    end,
                    Reason.DEADLINE_EXCEEDED if limit else Reason.JOB_TIMEOUT,
                )
            except TrialFailure as failure:
                if failure.reason != Reason.JOB_FAILED or (retries := retries - 1) < 0:
                    raise

    def _run_pod(self, pod: Object, end: float, late: str) -> datetime:
        """As on a cluster, it ends with the containers that are not sidecars."""
        first = len(self.started)
        try:
            for container in pod.get("initContainers", ()):
                process = self._start(container)
                if container.get("restartPolicy") != "Always":
                    self._await([process], 1, end - time.monotonic(), Reason.JOB_FAILED, late)
            began = datetime.now(UTC)
            self._job = [self._start(container) for container in pod["containers"]]
            self._await(self._job, 1, end - time.monotonic(), Reason.JOB_FAILED, late)
            names = awaited_containers(self.attempt.experiment, self.attempt.trial.job)
            read = [process for process in self._job if process.name in names]
            self._await(read, len(read), end - time.monotonic(), Reason.JOB_FAILED, late)
        except TrialFailure:
            for process in self.started[first:]:
                process.kill()
            raise
        return began

    def _await(
        self, processes: list[Process], count: int, seconds: float, failed: str, late: str = ""
    ) -> None:
        early_stop, began = EarlyStop(self.attempt), time.monotonic()

        def done() -> bool:
            ended = sum(process.code is not None for process in processes)
            raise_if_failed(processes, failed)
            if ended < count and processes[0] in self._job:
                early_stop.check(time.monotonic() - began)
            return ended >= count

        if not wait(self.attempt.stop, done, seconds):
            slow = next((process for process in processes if process.code is None), processes[0])
            raise TrialFailure(
                late or failed, f"{slow.name} did not end in time", tail(slow.output())
            )


@dataclass(frozen=True)
class LocalEnvironment:
    """Gives metrics the output of a local trial's processes, its credentials and HTTP."""

    job: Sequence[Process]
    sources: VariableSources
    read_block: Callable[[str], str]

    def logs(self, container: str) -> list[str]:
        chosen = [process for process in self.job if container in ("", process.name)]
        return ["\n".join(process.output() for process in chosen)] if chosen else []

    def credential(self, source: Credential) -> str:
        if key := source.secret_key_ref:
            return (self.sources.value("Secret", key.name, key.key) or "").strip()
        return remember(self.read_block(source.block))

    def get(self, url: str, headers: Mapping[str, str], timeout: float) -> Reply:
        return fetch(url, headers, timeout)

    def _needs_cluster(self, *_: object, **__: object) -> NoReturn:
        raise InputError("a metric reads Kubernetes objects, so it cannot run with --local")

    target = pods = services = _needs_cluster
