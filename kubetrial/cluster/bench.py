"""One attempt at a trial on a cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from kubetrial.cluster import pods, prometheus, services
from kubetrial.cluster.application import Application
from kubetrial.cluster.jobs import JobRun
from kubetrial.cluster.marks import ATTEMPT, attempt_of, is_owned, with_metadata
from kubetrial.cluster.setup import Setup, installed_workloads
from kubetrial.cluster.surroundings import ClusterSurroundings
from kubetrial.cluster.transport import ApiError
from kubetrial.cluster.undo import Undo
from kubetrial.cluster.watch import Waiting
from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.metrics import Unreachable
from kubetrial.objects import Object, Ref
from kubetrial.site import job_patience, measured_window
from kubetrial.templates import Window
from kubetrial.waiting import backoff

_STATUS_LAG = 2.0  # how long the kubelet may take to report a container's death


@contextmanager
def _blamed() -> Iterator[None]:
    """Say whose fault a refusal from the API server is."""
    try:
        yield
    except ApiError as error:
        if error.denied:
            raise InputError(f"{error}; `kubetrial rbac FILE` prints the roles needed") from error
        if error.rejected:
            raise TrialFailure("Rejected", str(error)) from error
        raise InfrastructureFault("RequestRefused", str(error)) from error


class ClusterBench:
    def __init__(
        self, setup: Setup, application: Application, undo: Undo, read_block: Callable[[str], str]
    ) -> None:
        self._setup, self._application, self._undo = setup, application, undo
        self._attempt, self._view, self._maker = setup.attempt, setup.view, setup.maker
        self._read_block = read_block
        self._run: JobRun | None = None
        self._load_began = datetime.now(UTC)

    def adopt(self) -> bool:
        job = self._view.api.get(Ref.of(self._attempt.trial.job))
        if job and attempt_of(job) == self._attempt.token and not pods.is_leaving(job):
            self._follow(job)
        return self._run is not None

    @_blamed()
    def setup(self) -> None:
        if self._run is None:
            self._setup.run()

    @_blamed()
    def patch(self) -> None:
        """For an adopted Job this writes nothing, as long as the patches are still in place."""
        self._application.patch(self._installed())

    @_blamed()
    def stabilize(self) -> None:
        if self._run is None:
            self._await_prometheus()
            self._application.await_ready()
            self._application.raise_if_undone()

    @_blamed()
    def run(self) -> Window:
        spec, idle = self._attempt.experiment.trial, self._attempt.trial.idle_seconds
        if idle is not None:
            return self._idle(idle)
        run = self._run or self._follow(self._create_job())
        try:
            self._under_load(run.remaining, job_patience(self._attempt))
        except TrialFailure as failure:
            if failure.reason == "JobFailed":
                self._look_for_a_deeper_cause()
            raise
        return measured_window(spec, *run.span())

    def surroundings(self, window: Window) -> ClusterSurroundings:
        job_pods = self._run.finished() if self._run else []
        if self._run and not job_pods:
            raise InfrastructureFault("PodLost", "the Job's pod was deleted before it was read")
        trial, installed = self._attempt.trial, self._installed()
        return ClusterSurroundings(self._view, trial, window, job_pods, installed, self._read_block)

    @_blamed()
    def verify(self, window: Window) -> None:
        self._view.api.guard(self._attempt.trial.namespace)  # or the values may be another run's
        self._application.raise_if_undone()
        self._application.raise_if_disturbed(self._load_began, window.end + timedelta(seconds=1))

    def _installed(self) -> dict[Ref, bool]:
        return installed_workloads(self._maker.journal.entries(), self._attempt.number)

    def _create_job(self) -> Object:
        job = with_metadata(self._attempt.trial.job, "annotations", {ATTEMPT: self._attempt.token})
        # Teardown removes the Job. Its own TTL could do so before its output has been read.
        job["spec"] = {k: v for k, v in job["spec"].items() if k != "ttlSecondsAfterFinished"}
        earlier = self._view.one(Ref.of(job))
        if earlier and is_owned(earlier, self._maker.owner):
            self._undo.remove(earlier)  # kept for inspection under the template's fixed name
        return self._maker.create(job)

    def _follow(self, job: Object) -> JobRun:
        experiment = self._attempt.experiment
        containers = {c["name"] for c in job["spec"]["template"]["spec"]["containers"]}
        read = {metric.container for metric in experiment.spec.metrics} & containers
        self._load_began = pods.created(job)
        self._run = JobRun(self._view, job, experiment.trial.ready_timeout, read)
        return self._run

    def _under_load(self, remaining: Callable[[], Waiting | None], patience: float) -> None:
        def check() -> Waiting | None:
            # Once the Job is done only its window matters, which `verify` looks at.
            if waiting := remaining():
                self._application.raise_if_disturbed(self._load_began)
            return waiting

        self._view.wait(check, patience, "JobTimeout")

    def _look_for_a_deeper_cause(self) -> None:
        """A load generator often gives up before the death that it ran into has been reported."""
        self._application.raise_if_undone()
        if self._application.has_pods:
            self._pass(_STATUS_LAG, "the cause of the Job's failure")
            self._application.raise_if_disturbed(self._load_began)

    def _idle(self, seconds: float) -> Window:
        self._load_began = began = self._view.api.clock()
        self._pass(seconds, f"{seconds:g} s to pass")
        ended = began + timedelta(seconds=seconds)
        return measured_window(self._attempt.experiment.trial, began, ended)

    def _pass(self, seconds: float, what: str) -> None:
        end = time.monotonic() + seconds
        self._under_load(lambda: Waiting(what) if time.monotonic() < end else None, seconds + 60)

    def _await_prometheus(self) -> None:
        experiment, namespace = self._attempt.experiment, self._attempt.trial.target_namespace
        if not any(
            t.builtin_prometheus and not t.skip_create for t in experiment.trial.setup_tasks
        ):
            return

        def remaining() -> Waiting | None:
            pod = self._view.one(Ref("v1", "Pod", namespace, prometheus.NAME))
            if pod and pods.is_ready(pod):
                return None
            starting = Waiting("the built-in Prometheus to start", "PrometheusNotReady")
            return (pod and self._view.holdup(pod)) or starting

        self._view.wait(remaining, experiment.trial.ready_timeout, "PrometheusNotReady")
        # The load must not start before the first scrapes, or the window would lack samples.
        job = "cadvisor" if prometheus.needs_cadvisor(experiment) else "pushgateway"
        query = quote(f'up{{job="{job}"}} == 1')
        url = f"{prometheus.address(namespace)}/api/v1/query?query={query}"
        for _ in backoff(self._attempt.stop, 60, longest=0.5):
            with suppress(Unreachable):
                if b'"value"' in services.get(self._view.api, (), url, {}, 5).body:
                    return
        raise InfrastructureFault(
            "PrometheusNotReady", f"the built-in Prometheus cannot scrape {job}"
        )
