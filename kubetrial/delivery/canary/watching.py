"""Takes a canary's pods through their life: start, serve under the guard, and leave.

The steps follow each other with no pause for bookkeeping, as the pods must never serve unwatched.
Whatever ends the watch, the candidate is taken out of the Services before anything else is done.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from kubetrial.delivery.canary.guard import (
    Guard,
    Harm,
    bytes_a_second,
    harm_in_status,
    usage_between,
)
from kubetrial.delivery.canary.judgement import Observed
from kubetrial.delivery.canary.pods import SIDES, CanaryPods, Side
from kubetrial.delivery.canary.sources import PROBES, TrafficReader, TrafficSource
from kubetrial.errors import KubetrialError
from kubetrial.experiments.tuning.metrics import seconds_to_start
from kubetrial.kube.client.api import Api
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.kube.usage import UsageReading
from kubetrial.report.summary import span
from kubetrial.spec.objects import Object, dig, lasting_containers
from kubetrial.spec.trial import UsageSettings
from kubetrial.waiting import Stop
from kubetrial.workloads.discovery import Workload

_LOOK_EVERY = 0.5
_WORKLOAD_EVERY, _REPORT_EVERY = 5, 60
_SECONDS_TO_SCHEDULE = 180
"""It includes the time for a node to be added."""
_SECONDS_UNSERVED = 5
"""For how long the ready pods stay out of the Services, to show what they receive without them."""
_LONGEST_BLINDNESS = 60
_DRAIN_SECONDS = 10
"""A pod must go on answering until the proxies have heard that it left the Service.

On a busy node, kube-proxy's `network_programming_duration_seconds` shows up to 5 s for that.
"""
_SECONDS_FOR_AN_HPA = 90
_SECONDS_BEYOND_GRACE = 30


class _Ended(Exception):
    """The watch is over before its time: through harm, or through no fault of the change."""

    def __init__(self, cause: Harm | str) -> None:
        self.cause = cause


class Watch:
    """One canary, from the creation of its pods to their removal."""

    def __init__(
        self,
        api: Api,
        workload: Workload,
        added: CanaryPods,
        stop: Stop,
        say: Callable[[str], None],
    ) -> None:
        """`api` must not heed `stop`, as the pods have to be removed after it is set."""
        self._api, self._workload, self._added = api, workload, added
        self._stop, self._say = stop, say
        self._guard = Guard(api, ("exec", "ephemeral"), UsageSettings().image)
        self._pods: dict[Side, Object] = {}
        self._reader: TrafficReader | None = None
        self._joined_at: float | None = None
        self._left_at = 0.0
        self._bytes_a_second_unserved: float | None = None
        self._needs_draining = False
        self._replicas = desired_pods(workload.workload)
        self._workload_read_at = time.monotonic()

    def run(
        self,
        before: Observed,
        seconds: float,
        sources_for: Callable[[Object], Sequence[TrafficSource]],
        max_slowdown: float,
    ) -> Observed:
        """Adds to what was known `before` all that is seen. The pods are left to `remove`."""
        cause: Harm | str = ""
        with closing(self._guard):
            try:
                self._start()
                sides = (self._pods["control"], self._pods["candidate"])
                self._reader = TrafficReader(sources_for(sides[0]), sides, max_slowdown)
                self._serve(seconds)
            except _Ended as ended:
                cause = ended.cause
            finally:
                self._left_at = time.time()
                self._needs_draining = self._added.withdraw(
                    "candidate", self._pods.get("candidate")
                )
                if self._reader:
                    self._reader.finish()
        if isinstance(cause, Harm):
            self._say(f"The candidate is out of service: {cause.message}.")
            return replace(self._observed(before), harm=cause)
        return replace(self._observed(before), interruption=cause)

    def remove(self) -> None:
        """Stop both pods, and unless the run is being stopped, wait until they have gone."""
        is_short_of_pods = self._replicas < desired_pods(self._workload.workload)
        try:
            if self._workload.autoscaler and is_short_of_pods and not self._stop.is_set():
                self._leave("candidate")
                self._let_the_autoscaler_catch_up()
            self._leave(*SIDES)
        finally:
            self._added.release()
        grace = self._workload.template["spec"].get("terminationGracePeriodSeconds", 30)
        deadline = time.monotonic() + grace + _SECONDS_BEYOND_GRACE
        while not self._stop.is_set() and self._added.read():
            if time.monotonic() > deadline:
                self._say("The canary's pods are out of service, but are still being deleted.")
                return
            time.sleep(_LOOK_EVERY)

    def _start(self) -> None:
        """Traffic is let in only once both pods are ready, and the guard can see into them."""
        self._added.create()
        timeout = seconds_to_start(self._workload) + _SECONDS_TO_SCHEDULE
        deadline = time.monotonic() + timeout
        while waiting := self._look_at_start():
            if time.monotonic() > deadline:
                raise _Ended(self._why_not_started(waiting, timeout))
            self._stop.sleep(_LOOK_EVERY)
        self._listen_unserved()
        for side in SIDES:
            self._added.admit(side, self._pods[side])
        self._joined_at = time.time()
        names = [self._pods[side]["metadata"]["name"] for side in SIDES]
        self._say(f"Pods {names[0]} and {names[1]} are in service.")

    def _listen_unserved(self) -> None:
        """With no readiness probe, a pod may be silent only because it is still starting."""
        containers = lasting_containers(self._workload.template["spec"])
        probed = [each["name"] for each in containers if each.get("readinessProbe")]
        if not (probed and self._workload.services):
            return
        since = time.time()
        while time.time() < since + _SECONDS_UNSERVED:
            self._stop.sleep(_LOOK_EVERY)
            self._look()
        samples = self._guard.samples(self._pods["candidate"], probed[0])
        self._bytes_a_second_unserved = bytes_a_second(samples, since)

    def _look_at_start(self) -> list[Side]:
        """The pods that are not yet fit to serve."""
        self._look()
        waiting = []
        for side in SIDES:
            pod = self._pods.get(side)
            if pod is None or not _has_ready_containers(pod) or self._unseen_container(pod):
                waiting.append(side)
        return waiting

    def _why_not_started(self, waiting: Sequence[Side], timeout: float) -> Harm | str:
        side, pod = waiting[0], self._pods.get(waiting[0])
        if pod is None:
            return f"the {side}'s pod was not created; see the events of the namespace"
        name = pod["metadata"]["name"]
        if pods.condition(pod, "PodScheduled").get("status") != "True":
            said = pods.condition(pod, "PodScheduled").get("message", "no reason is given")
            return f"pod {name} found no node: {said.rstrip('.')}"
        message = f"pod {name} was not ready after {span(timeout)}"
        return Harm("not ready", name, message) if side == "candidate" else message

    def _serve(self, seconds: float) -> None:
        assert self._reader, "the pods have started"
        began = reported = time.monotonic()
        while (now := time.monotonic()) < began + seconds:
            self._stop.sleep(_LOOK_EVERY)
            self._look()
            if worse := self._reader.worse:
                name = self._pods["candidate"]["metadata"]["name"]
                message = f"pod {name} had {worse}"
                raise _Ended(
                    Harm("errors" if worse.figure == "errors_percent" else "latency", name, message)
                )
            for pod in self._pods.values():
                if container := self._unseen_container(pod):
                    raise _Ended(f"the guard lost sight of container {container}")
            if now - reported >= _REPORT_EVERY:
                reported, best = now, self._reader.best
                served = f", {best.traffic.total.candidate.requests:,.0f} requests" if best else ""
                self._say(f"{span(now - began)} of {span(seconds)}{served}, and no harm so far.")

    def _look(self) -> None:
        """Read both pods, and raise `_Ended` if either, or the workload, is not as it must be."""
        current = self._added.read()
        for side, earlier in self._pods.items():
            pod = current.get(side, earlier)
            if why := pods.disruption(pod):
                raise _Ended(f"the {side}'s pod was taken away: {why.rstrip('.')}")
            if side not in current or pods.is_leaving(pod):
                raise _Ended(f"the {side}'s pod was deleted")
        self._pods = current
        control, candidate = current.get("control"), current.get("candidate")
        if control:
            if trouble := harm_in_status(control):
                raise _Ended(f"today's settings failed too: {trouble.message}")
            if self._joined_at and not _has_ready_containers(control):
                raise _Ended("the control failed its readiness probe, with today's settings")
        if harm := self._guard.harm([candidate] if candidate else [], [control] if control else []):
            raise _Ended(harm)
        if time.monotonic() - self._workload_read_at >= _WORKLOAD_EVERY:
            self._look_at_workload()

    def _look_at_workload(self) -> None:
        """After a release, our pods would serve the old version beside the new one."""
        ref, live = self._workload.ref, self._api.get(self._workload.ref)
        self._workload_read_at = time.monotonic()
        if live is None or not desired_pods(live):
            raise _Ended(f"{ref} was removed or scaled to zero")
        self._replicas = desired_pods(live)
        if dig(live, "spec", "template") != self._workload.template:
            raise _Ended(f"{ref} was changed")

    def _unseen_container(self, pod: Object) -> str | None:
        """A container of which the guard has no recent counters. One with no way in ends it all."""
        for container in lasting_containers(pod["spec"]):
            name = container["name"]
            samples, problem = self._guard.samples(pod, name), self._guard.problem(pod, name)
            if problem and not samples:
                raise _Ended(
                    f"the guard cannot see the memory and CPU of container {name}: {problem}"
                )
            if not samples or time.time() - samples[-1].time > _LONGEST_BLINDNESS:
                return str(name)
        return None

    def _observed(self, before: Observed) -> Observed:
        start, end = self._joined_at or self._left_at, self._left_at
        middle = (start + end) / 2
        observed = replace(
            before,
            seconds=end - start,
            control=self._usage("control", start, end),
            candidate=self._usage("candidate", start, end),
            late_control=self._usage("control", middle, end),
            late_candidate=self._usage("candidate", middle, end),
            probes=(end - start) * _probes_a_second(self._workload.template["spec"]),
            bytes_a_second_unserved=self._bytes_a_second_unserved,
        )
        best = self._reader.best if self._reader else None
        if best is None or not any(side.requests for side in best.traffic.total):
            return observed
        return replace(
            observed, traffic=best.traffic, source=best.title, unread_seconds=end - best.last_read
        )

    def _usage(self, side: Side, start: float, end: float) -> dict[str, UsageReading]:
        usage = {}
        if pod := self._pods.get(side):
            for container in lasting_containers(pod["spec"]):
                if samples := self._guard.samples(pod, container["name"]):
                    usage[container["name"]] = usage_between(samples, start, end)
        return usage

    def _leave(self, *sides: Side) -> None:
        for side in sides:
            self._needs_draining |= self._added.withdraw(side, self._pods.get(side))
        if self._needs_draining:
            time.sleep(_DRAIN_SECONDS)
            self._needs_draining = False
        for side in sides:
            self._added.stop(side)

    def _let_the_autoscaler_catch_up(self) -> None:
        """It gave up pods while ours took their traffic. So ours leave one at a time."""
        self._say(f"The control stays for {_SECONDS_FOR_AN_HPA} s, while the HPA adds pods again.")
        deadline = time.monotonic() + _SECONDS_FOR_AN_HPA
        with suppress(KubetrialError):
            while time.monotonic() < deadline:
                control = self._added.read().get("control")
                if control is None or not _has_ready_containers(control):
                    return
                self._stop.sleep(1)


def _has_ready_containers(pod: Object) -> bool:
    return pods.condition(pod, "ContainersReady").get("status") == "True"


def _probes_a_second(pod_spec: Object) -> float:
    rate = 0.0
    for container in lasting_containers(pod_spec):
        for kind in PROBES[1:]:  # a startup probe has stopped by the time that the pod serves
            if (probe := container.get(kind)) and "exec" not in probe:
                rate += 1 / probe.get("periodSeconds", 10)
    return rate
