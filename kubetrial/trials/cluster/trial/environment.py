"""The cluster as metrics see it after a trial's Job."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.files.templates import PodSpan, RenderedTrial, Window
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client import services
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import with_metadata
from kubetrial.kube.logs import JobLogs
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in
from kubetrial.metrics import Reply
from kubetrial.redaction import opened, remember
from kubetrial.spec import Credential, MetricTarget, Selector
from kubetrial.spec.objects import Object, Ref, dig, labels_of, parse_time
from kubetrial.spec.reasons import Reason


def target_ref(target: MetricTarget, trial: RenderedTrial) -> Ref:
    kind = target.kind.removesuffix("List")
    return Ref(target.api_version, kind, target.namespace or trial.target_namespace, target.name)


@dataclass(frozen=True)
class ClusterEnvironment:
    """Gives metrics the objects, logs and Services of a trial that has run on a cluster."""

    cache: ClusterCache
    trial: RenderedTrial
    window: Window
    job_pods: Sequence[Object]
    job_logs: JobLogs
    installed: Collection[Ref]
    """The workloads that setup provided."""
    read_block: Callable[[str], str]

    def target(self, target: MetricTarget) -> Object:
        ref = self.cache.api.resolve(target_ref(target, self.trial))
        if ref.name:
            if (obj := self.cache.api.get(ref)) is None:
                raise TrialFailure(Reason.METRIC_FAILED, f"there is no {ref} to take a metric from")
            return obj
        found = self._current_pods(ref.namespace) if ref.kind == "Pod" else self.cache.api.find(ref)
        items = [obj for obj in found if target.matches(labels_of(obj))]
        return {"apiVersion": ref.api_version, "kind": f"{ref.kind}List", "items": items}

    def pods(self) -> list[PodSpan]:
        ref = pods_in(self.trial.target_namespace)
        known = self.cache.all(ref) + self.cache.watches.departed(self.cache.api, ref)
        return [PodSpan(pod, share) for pod in self._labelled(known) if (share := self._share(pod))]

    def logs(self, container: str) -> list[str]:
        try:
            return [self.job_logs.output(pod, container) for pod in self.job_pods]
        except ApiError as error:
            if error.denied:
                raise
            raise InfrastructureFault(
                Reason.LOG_LOST, f"cannot read the Job's output: {error}"
            ) from error

    def services(self, selector: Selector) -> list[Object]:
        found = self.cache.api.find(Ref("v1", "Service", self.trial.target_namespace))
        return [service for service in found if selector.matches(labels_of(service))]

    def credential(self, source: Credential) -> str:
        if (key := source.secret_key_ref) is None:
            return remember(self.read_block(source.block))
        ref = Ref("v1", "Secret", self.trial.namespace, key.name)
        if (value := opened(self.cache.api.get(ref) or {}).get(key.key)) is None:
            raise InputError(f"a metric needs key {key.key} of {ref}; create it")
        return value.strip()

    def get(self, url: str, headers: Mapping[str, str], timeout: float) -> Reply:
        namespaces = (self.trial.namespace, self.trial.target_namespace)
        return services.get(self.cache.api, namespaces, url, headers, timeout)

    def _current_pods(self, namespace: str) -> list[Object]:
        """Without pods that have ended or are leaving, which cost nothing, except the Job's."""
        ours = {pod["metadata"]["uid"] for pod in self.job_pods}
        return [
            pod
            for pod in self._labelled(self.cache.all(pods_in(namespace)))
            if pod["metadata"]["uid"] in ours or not (pods.is_over(pod) or pods.is_leaving(pod))
        ]

    def _labelled(self, found: list[Object]) -> list[Object]:
        """Files select the pods of a chart by the trial's labels, which Helm has no way to add."""
        owners = filter(None, map(self.cache.one, self.installed))
        theirs = {pod["metadata"]["uid"] for obj in owners for pod in self.cache.pods_of(obj)}
        labels = self.trial.labels["trialResource"]
        return [
            with_metadata(pod, "labels", labels) if pod["metadata"]["uid"] in theirs else pod
            for pod in found
        ]

    def _share(self, pod: Object) -> float:
        started = dig(pod, "status", "startTime")
        if not started or pods.left_before(pod, self.window.start):
            return 0
        start = max(parse_time(started), self.window.start)
        end = min(_ended(pod) or self.window.end, self.window.end)
        if not self.window.seconds:
            return float(start <= end and not pods.is_leaving(pod))
        return max((end - start).total_seconds(), 0) / self.window.seconds


def _ended(pod: Object) -> datetime | None:
    if pods.is_over(pod):
        times = [dig(status, "state", "terminated", "finishedAt") for status in pods.statuses(pod)]
        return max(map(parse_time, filter(None, times)), default=pods.created(pod))
    return parse_time(pod["metadata"]["deletionTimestamp"]) if pods.is_leaving(pod) else None
