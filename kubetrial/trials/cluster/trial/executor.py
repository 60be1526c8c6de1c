"""One attempt at a trial on a cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from kubetrial.errors import Fault, InfrastructureFault, InputError, TrialFailure
from kubetrial.files.templates import Window
from kubetrial.kube.client import services
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.jobs import JobWatcher
from kubetrial.kube.labels import ATTEMPT, attempt_of, is_owned, with_metadata
from kubetrial.kube.logs import JobLogs
from kubetrial.kube.status import pods
from kubetrial.kube.usage.cgroup import TIME_ROUNDING
from kubetrial.metrics import Unreachable
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import TrialUsage
from kubetrial.trials.bounds import EarlyStop
from kubetrial.trials.cluster.changes.undo import Undoer
from kubetrial.trials.cluster.setup import prometheus
from kubetrial.trials.cluster.setup.runner import SetupRunner, installed_workloads
from kubetrial.trials.cluster.trial.application import Application
from kubetrial.trials.cluster.trial.environment import ClusterEnvironment
from kubetrial.trials.cluster.trial.soak import soak
from kubetrial.trials.cluster.trial.usage import UsageRecorder
from kubetrial.trials.conventions import job_timeout, measured_window
from kubetrial.trials.sidecars import awaited_containers
from kubetrial.waiting import backoff

_STATUS_LAG = 2.0  # how long the kubelet may take to report a container's death


@contextmanager
def _refusals_as_faults() -> Iterator[None]:
    """Raise a refusal from the API server as bad input, a failed trial or a fault to retry."""
    try:
        yield
    except ApiError as error:
        if error.denied:
            raise InputError(f"{error}; `kubetrial rbac FILE` prints the roles needed") from error
        if error.rejected:
            raise TrialFailure(Reason.REJECTED, str(error)) from error
        raise InfrastructureFault(Reason.REQUEST_REFUSED, str(error)) from error


class ClusterExecutor:
    """Does the steps of one attempt on a cluster: sets up, patches, runs the Job and measures."""

    def __init__(
        self,
        setup: SetupRunner,
        application: Application,
        recorder: UsageRecorder,
        undo: Undoer,
        read_block: Callable[[str], str],
    ) -> None:
        self._setup, self._application, self._undo = setup, application, undo
        self._attempt, self._cache, self._creator = setup.attempt, setup.cache, application.creator
        self._recorder, self._read_block = recorder, read_block
        self._early_stop = EarlyStop(self._attempt)
        self._window: Window | None = None
        self._usage: TrialUsage | None = None
        self._run: JobWatcher | None = None
        self._logs = self._new_logs()
        self._load_began = datetime.now(UTC)

    def adopt(self) -> bool:
        job = self._cache.api.get(Ref.of(self._attempt.trial.job))
        if job and attempt_of(job) == self._attempt.token and not pods.is_leaving(job):
            self._follow(job)
            self._logs.late = True
        return self._run is not None

    @_refusals_as_faults()
    def setup(self) -> None:
        if self._run is None:
            self._setup.run()

    @_refusals_as_faults()
    def patch(self) -> None:
        """For an adopted Job this writes nothing, as long as the patches are still in place."""
        with self._explained():
            self._application.patch(self._installed())
        self._recorder.start(self._application.rollouts(), fresh=not self._application.is_resized)

    @_refusals_as_faults()
    def stabilize(self) -> None:
        if self._run is None:
            self._await_prometheus()
            with self._explained():
                self._application.await_ready()
            self._application.raise_if_undone()

    @_refusals_as_faults()
    def run(self) -> Window:
        self._recorder.prepare_for_load()
        self._early_stop.check(0, self._recorder.startup_seconds)
        with self._explained():
            self._window = self._soak() if self._attempt.soak_seconds else self._load()
        return self._window

    def usage(self) -> TrialUsage:
        if self._usage is None:
            self._usage = self._recorder.finish(self._window)
            if self._application.copy:
                self._usage = replace(self._usage, sandbox=self._application.copy.report())
        return self._usage

    def environment(self, window: Window) -> ClusterEnvironment:
        job_pods = self._run.finished() if self._run else []
        if self._run and not job_pods:
            raise InfrastructureFault(
                Reason.POD_LOST, "the Job's pod was deleted before it was read"
            )
        trial, installed = self._attempt.trial, self._installed()
        return ClusterEnvironment(
            self._cache, trial, window, job_pods, self._logs, installed, self._read_block
        )

    @_refusals_as_faults()
    def verify(self, window: Window) -> None:
        self._cache.api.guard(self._attempt.trial.namespace)  # or the values may be another run's
        self._application.raise_if_undone()
        latest_end = window.end + timedelta(seconds=TIME_ROUNDING)
        self._application.raise_if_disturbed(self._load_began, latest_end)
        self._application.allow_resizing(self.usage())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """In a sandbox, a failure may be the seal's doing, or for want of a dependency."""
        try:
            yield
        except Fault as fault:
            if self._application.copy is None:
                raise
            raise self._application.copy.explained(fault) from fault

    def _soak(self) -> Window:
        """Repeat the load on the same pods, until their memory is level or the time is up.

        Any Job can be repeated, and it keeps its shape. The last one's output gives the values.
        """
        window, began = self._load(), self._load_began

        def repeat(so_far: Window) -> Window:
            self._attempt.report(f"memory to level off, after {so_far.seconds:.0f} s of load")
            self._run, self._logs = None, self._new_logs()
            longer = Window(so_far.start, self._load().end)
            self._application.raise_if_disturbed(began)
            return longer

        window = soak(window, self._attempt.soak_seconds, repeat, self._recorder.memory_is_climbing)
        self._load_began = began
        return window

    def _new_logs(self) -> JobLogs:
        metrics = self._attempt.experiment.spec.metrics
        return JobLogs(self._cache.api, {m.container for m in metrics if m.type == "log"})

    def _load(self) -> Window:
        spec, idle = self._attempt.experiment.trial, self._attempt.trial.idle_seconds
        if idle is not None:
            return self._idle(idle)
        run = self._run or self._follow(self._create_job())

        def remaining() -> Waiting | None:
            if waiting := run.remaining():
                seconds = run.seconds_running() - _STATUS_LAG
                self._early_stop.check(seconds, self._recorder.startup_seconds)
            return waiting

        try:
            self._under_load(remaining, job_timeout(self._attempt))
        except TrialFailure as failure:
            if failure.reason == Reason.JOB_FAILED:
                self._raise_if_application_crashed()
            raise
        finally:
            self._logs.close()
        return measured_window(spec, *run.span())

    def _installed(self) -> dict[Ref, bool]:
        return installed_workloads(self._creator.journal.entries(), self._attempt.number)

    def _create_job(self) -> Object:
        # A run that resumes knows nothing of a resize, so it must not adopt that Job.
        token = self._attempt.token + ("-resized" if self._application.is_resized else "")
        job = with_metadata(self._application.job(), "annotations", {ATTEMPT: token})
        # Teardown removes the Job. Its own TTL could do so before its output has been read.
        job["spec"] = {k: v for k, v in job["spec"].items() if k != "ttlSecondsAfterFinished"}
        earlier = self._cache.one(Ref.of(job))
        if earlier and is_owned(earlier, self._creator.owner):
            self._undo.remove(earlier)  # kept for inspection under the template's fixed name
        return self._creator.create(job)

    def _follow(self, job: Object) -> JobWatcher:
        experiment = self._attempt.experiment
        awaited = awaited_containers(experiment, self._attempt.trial.job)
        self._load_began = pods.created(job)
        self._run = JobWatcher(
            self._cache, job, experiment.trial.ready_timeout, awaited, self._logs
        )
        return self._run

    def _under_load(self, remaining: Callable[[], Waiting | None], timeout: float) -> None:
        def check() -> Waiting | None:
            # Once the Job is done only its window matters, which `verify` looks at.
            if waiting := remaining():
                self._application.raise_if_disturbed(self._load_began)
            return waiting

        self._cache.wait(check, timeout, Reason.JOB_TIMEOUT)

    def _raise_if_application_crashed(self) -> None:
        """A load tool often exits before Kubernetes reports the crash that made it fail."""
        self._application.raise_if_undone()
        if self._application.has_pods:
            self._wait_under_load(_STATUS_LAG, "the cause of the Job's failure")
            self._application.raise_if_disturbed(self._load_began)

    def _idle(self, seconds: float) -> Window:
        self._load_began = began = self._cache.api.clock()
        self._wait_under_load(seconds, f"{seconds:g} s to pass")
        ended = began + timedelta(seconds=seconds)
        return measured_window(self._attempt.experiment.trial, began, ended)

    def _wait_under_load(self, seconds: float, what: str) -> None:
        end = time.monotonic() + seconds
        self._under_load(lambda: Waiting(what) if time.monotonic() < end else None, seconds + 60)

    def _await_prometheus(self) -> None:
        experiment, namespace = self._attempt.experiment, self._attempt.trial.target_namespace
        if not any(
            t.builtin_prometheus and not t.skip_create for t in experiment.trial.setup_tasks
        ):
            return

        def remaining() -> Waiting | None:
            pod = self._cache.one(Ref("v1", "Pod", namespace, prometheus.NAME))
            if pod and pods.is_ready(pod):
                return None
            starting = Waiting("the built-in Prometheus to start", Reason.PROMETHEUS_NOT_READY)
            return (pod and self._cache.why_pending(pod)) or starting

        self._cache.wait(remaining, experiment.trial.ready_timeout, Reason.PROMETHEUS_NOT_READY)
        # The load must not start before the first scrapes, or the window would lack samples.
        job = "cadvisor" if prometheus.needs_cadvisor(experiment) else "pushgateway"
        query = quote(f'up{{job="{job}"}} == 1')
        url = f"{prometheus.address(namespace)}/api/v1/query?query={query}"
        for _ in backoff(self._attempt.stop, 60, longest=0.5):
            with suppress(Unreachable):
                if b'"value"' in services.get(self._cache.api, (), url, {}, 5).body:
                    return
        raise InfrastructureFault(
            Reason.PROMETHEUS_NOT_READY, f"the built-in Prometheus cannot scrape {job}"
        )
