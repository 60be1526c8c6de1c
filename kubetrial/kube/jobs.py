"""Following a Job to its end, and saying whose fault it is if that is a bad one."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from kubetrial.errors import InfrastructureFault, TrialFailure
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.logs import JobLogs
from kubetrial.kube.status import pods
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object, Ref, dig, parse_time
from kubetrial.spec.reasons import Reason


@dataclass
class JobWatcher:
    """Says what a Job is still waiting for, and raises if it has failed."""

    cache: ClusterCache
    job: Object
    start_timeout: float
    """How long a pod may be held up before it starts."""
    awaited: Collection[str] = ()
    """The containers that must end. The others are sidecars. With none, any one will do."""
    logs: JobLogs | None = None
    """If given, it follows each of the Job's containers from its start."""
    _seen: bool = False
    _running_since: dict[str, float] = field(default_factory=dict)

    def remaining(self) -> Waiting | None:
        ref, uid = Ref.of(self.job), self.job["metadata"]["uid"]
        live = self.cache.one(ref)
        if live is None or live["metadata"]["uid"] != uid:
            departed = self.cache.watches.departed(self.cache.api, ref)
            if not self._seen and not any(job["metadata"]["uid"] == uid for job in departed):
                return Waiting(f"{ref} to appear", Reason.JOB_LOST, 20)
            live = None
        self._seen = True
        if live is None or pods.is_leaving(live):
            raise InfrastructureFault(Reason.JOB_LOST, f"{ref} was deleted while it ran")
        if self.logs:
            self.logs.follow(self.cache.pods_of(live))
        spec = live["spec"]
        if len(self.finished()) >= spec.get("completions", spec.get("parallelism", 1)):
            return None
        self._raise_if_failed(live)
        running = [pod for pod in self.cache.pods_of(live) if not pods.is_over(pod)]
        obstacles = [waiting for pod in running if (waiting := self.cache.why_pending(pod))]
        if not running and (event := self.cache.last_warning(live, "FailedCreate")):
            obstacles.append(self.cache.refusal(event, 1))
        if not obstacles:
            return Waiting(self._unfinished(running))
        first = obstacles[0]
        return Waiting(first.what, first.fault, first.timeout or self.start_timeout)

    def seconds_running(self) -> float:
        """For how long we have seen one of its pods run. A pod that was retried starts again."""
        now = time.monotonic()
        starts = [
            self._running_since.setdefault(pod["metadata"]["uid"], now)
            for pod in self.cache.pods_of(self.job)
            if dig(pod, "status", "phase") == "Running"
        ]
        return now - min(starts, default=now)

    def finished(self) -> list[Object]:
        """The pods that have done their work."""
        done = []
        for pod in self.cache.pods_of(self.job):
            endings = _endings(pod)
            clean = endings and not any(ending.get("exitCode") for ending in endings.values())
            if clean and endings.keys() >= set(self.awaited) and not self._cut_short(pod):
                done.append(pod)
        return done

    def span(self) -> tuple[datetime, datetime]:
        """From the first container's start to the last pod's end."""
        finished = self.finished()
        states = [
            state
            for pod in finished
            for status in pod["status"]["containerStatuses"]
            for state in status["state"].values()
        ]
        starts = [parse_time(state["startedAt"]) for state in states if state.get("startedAt")]
        ends = [parse_time(state["finishedAt"]) for state in states if state.get("finishedAt")]
        return min(starts), max(ends)

    def _unfinished(self, running: list[Object]) -> str:
        """What is being waited for, with a hint if that may be a sidecar taken for the load."""
        ref = Ref.of(self.job)
        for endings in filter(None, map(_endings, running)):
            if left := sorted(set(self.awaited) - endings.keys()):
                return (
                    f"container {left[0]} of {ref} to finish (if it never does, make it a sidecar: "
                    "an init container with `restartPolicy: Always`)"
                )
        return f"{ref} to finish"

    def _cut_short(self, pod: Object) -> bool:
        """A program that is told to stop may exit with 0, having done only part of its work."""
        expired = dig(pod, "status", "reason") == "DeadlineExceeded"
        return expired or pods.is_leaving(pod) or pods.disruption(pod) is not None

    def _raise_if_failed(self, live: Object) -> None:
        ref, own = Ref.of(live), self.cache.pods_of(live)
        verdict = pods.condition(live, "FailureTarget") or pods.condition(live, "Failed")
        reasons = [verdict.get("reason"), *(dig(pod, "status", "reason") for pod in own)]
        if "DeadlineExceeded" in reasons:
            logs = "".join(
                self.cache.last_lines(p, p["spec"]["containers"][0]["name"]) for p in own
            )
            raise TrialFailure(
                Reason.DEADLINE_EXCEEDED, f"{ref} outlasted activeDeadlineSeconds", logs
            )
        for pod in own:
            if cause := pods.disruption(pod):
                raise InfrastructureFault(
                    Reason.POD_LOST, f"the pod of {ref} was taken away: {cause}"
                )
        crashes = [crash for pod in own if not pods.is_leaving(pod) for crash in pods.crashes(pod)]
        failures = sum({crash.pod["metadata"]["uid"]: crash.count for crash in crashes}.values())
        if crashes and (verdict or failures > live["spec"].get("backoffLimit", 0)):
            raise self.cache.failure(crashes[-1], Reason.JOB_FAILED)
        if verdict.get("status") == "True":
            self._raise_for_verdict(live, verdict)

    def _raise_for_verdict(self, live: Object, verdict: Object) -> None:
        """The Job has failed, though no pod that we can see has crashed."""
        ref = Ref.of(live)
        if live["spec"]["template"]["spec"].get("restartPolicy") == "OnFailure":
            # Here the controller itself deletes the pod that keeps crashing.
            raise TrialFailure(
                Reason.JOB_FAILED, f"{ref} failed: {redact(verdict.get('message', ''))}"
            )
        own = self.cache.pods_of(live)
        if not own or any(map(pods.is_leaving, own)):
            raise InfrastructureFault(Reason.POD_LOST, f"the pod of {ref} was deleted while it ran")


def _endings(pod: Object) -> dict[str, Object]:
    return {
        status["name"]: ending
        for status in dig(pod, "status", "containerStatuses", default=())
        if (ending := dig(status, "state", "terminated"))
    }
