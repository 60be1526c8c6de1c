"""A goal as Deployments and Services, changed in an order that drops no request.

New variants become ready before the router learns of them, and old ones shrink or go only when the
last router that knew them has drained.
"""

from collections.abc import Iterator
from datetime import datetime

from kubetrial.backends import Action
from kubetrial.errors import Fault, InputError, KubetrialError, TrialFailure
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.interface import HostedResource
from kubetrial.hosting.targets.kubernetes.manifests import Manifests, satisfies
from kubetrial.hosting.targets.kubernetes.nginx import PORT
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import is_owned, template_attempt
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods, workloads
from kubetrial.objects import Object, Ref, dig
from kubetrial.reasons import Reason
from kubetrial.waiting import backoff

_DELETION_TIMEOUT = 180
_ROUTER_READY_TIMEOUT = 300


class KubernetesTarget:
    def __init__(self, desired: DesiredState, cache: ClusterCache) -> None:
        self._desired, self._cache, self._api = desired, cache, cache.api
        self._live: dict[Ref, Object] = {}
        self._manifests = Manifests(desired, self._live)

    @property
    def address(self) -> str:
        return f"http://{self._manifests.endpoint_name}.{self._desired.namespace}.svc:{PORT}/invocations"

    def observe(self) -> list[Action]:
        self._live.clear()
        self._live.update(self._ours())
        actions = [self._action(obj) for obj in self._objects()]
        for action in actions:
            if action.action == "create":
                self._refuse_if_foreign(action.ref)
        return actions + [Action("delete", Ref.of(obj)) for obj in self._leftovers()]

    def has_model(self, name: str) -> bool:
        return True

    def provide(self, model: Object) -> Object:
        """A model is only a definition, here as on SageMaker. Its variants are what runs it."""
        return {}

    def switch(self) -> None:
        variants, timeout = self._manifests.variants(), self._manifests.options.startup_timeout
        shrinking = list(filter(self._sheds_instances, variants))
        try:
            self._bring_up([obj for obj in variants if obj not in shrinking], timeout)
        except Fault as fault:
            if fault.reason != "ApiUnavailable":
                self._withdraw(variants)
            raise
        self._bring_up(self._manifests.front(), _ROUTER_READY_TIMEOUT)
        self._bring_up(shrinking, timeout)

    def prune(self) -> None:
        leftovers = self._leftovers()
        if leftovers and not self._desired.deleting:  # a run that died may have left it draining
            self._await_ready([self._manifests.router_ref], _ROUTER_READY_TIMEOUT)
        self._delete(leftovers)

    def parts(self) -> list[HostedResource]:
        manifests, router = self._manifests, self._live.get(self._manifests.router_ref)
        service = Ref("v1", "Service", self._desired.namespace, manifests.endpoint_name)
        state = _state(router if service in self._live else None)
        parts = [HostedResource("Endpoint", service.name, state, {"address": self.address})]
        for variant, route in manifests.routes.items():
            workload = self._live.get(manifests.deployment_ref(route["workload"]))
            facts = {
                "deployment": route["workload"],
                "currentInstanceCount": dig(workload, "status", "readyReplicas", default=0),
                "desiredInstanceCount": dig(workload, "spec", "replicas", default=0),
                "currentWeight": route["weight"],
            }
            parts.append(HostedResource("Variant", variant, _state(workload), facts))
        return parts

    def verify(self, since: datetime) -> None:
        for pod in self._api.find(
            workloads.pods_in(self._desired.namespace), self._desired.selector
        ):
            for crash in () if pods.is_leaving(pod) else pods.crashes(pod):
                if crash.time and crash.time >= since:
                    raise self._cache.failure(crash, Reason.CRASHED)

    def _ours(self) -> Iterator[tuple[Ref, Object]]:
        for version, kind in (("v1", "Service"), ("apps/v1", "Deployment")):
            for obj in self._api.find(
                Ref(version, kind, self._desired.namespace), self._desired.selector
            ):
                yield Ref.of(obj), obj

    def _objects(self) -> list[Object]:
        return self._manifests.variants() + self._manifests.front()

    def _leftovers(self) -> list[Object]:
        desired = set(map(Ref.of, self._objects()))
        return [obj for ref, obj in self._live.items() if ref not in desired]

    def _action(self, obj: Object) -> Action:
        ref = Ref.of(obj)
        if ref not in self._live or pods.is_leaving(self._live[ref]):
            return Action("create", ref)
        return Action("noop" if satisfies(self._live[ref], obj) else "update", ref)

    def _sheds_instances(self, obj: Object) -> bool:
        """A variant in service keeps its instances for as long as it has its old share."""
        live = self._live.get(Ref.of(obj))
        if obj["kind"] != "Deployment" or not dig(live, "status", "readyReplicas"):
            return False
        return bool(obj["spec"]["replicas"] < dig(live, "spec", "replicas"))

    def _refuse_if_foreign(self, ref: Ref) -> None:
        if (existing := self._api.get(ref)) and not is_owned(existing, self._desired.uid):
            raise InputError(f"{ref} exists and is not ours; remove it, or set `endpointName`")

    def _bring_up(self, objects: list[Object], timeout: float) -> None:
        for obj in objects:
            if (action := self._action(obj)).action != "noop":
                self._cache.report(str(action))
                self._live[action.ref] = self._write(action, obj)
        refs = [Ref.of(obj) for obj in objects if obj["kind"] == "Deployment"]
        self._await_ready([r for r in refs if workloads.rollout_remaining(self._live[r])], timeout)

    def _write(self, action: Action, obj: Object) -> Object:
        try:
            if action.action == "update":
                return self._api.merge(action.ref, obj)
            if action.ref in self._live:
                self._await_gone([self._live[action.ref]])
            return self._api.create(obj)
        except ApiError as error:
            if error.rejected:
                raise TrialFailure(Reason.REJECTED, f"{action.ref}: {error}") from error
            if error.status != 409 or (existing := self._api.get(action.ref)) is None:
                raise
        self._refuse_if_foreign(action.ref)  # or it is our own request, whose reply was lost
        return existing

    def _await_ready(self, refs: list[Ref], timeout: float) -> None:
        rollouts = []
        for ref in refs:
            obj = self._live[ref]
            rollout = RolloutWatcher(
                self._cache, ref, obj["metadata"]["generation"], template_attempt(obj), exact=False
            )
            rollout.raise_if_crashing(excuse=True)  # these may be the very drift that is repaired
            rollouts.append(rollout)

        def remaining() -> Waiting | None:
            for rollout in rollouts:
                rollout.raise_if_crashing(excuse=False)
            return next(filter(None, [rollout.remaining() for rollout in rollouts]), None)

        self._cache.wait(remaining, timeout, Reason.NOT_READY)

    def _withdraw(self, variants: list[Object]) -> None:
        """Remove what failed before it had any traffic, so that another try starts afresh."""
        routed = {route["workload"] for route in self._manifests.routes.values()}
        refs = [ref for ref in map(Ref.of, variants) if ref.name not in routed]
        made = [self._live[ref] for ref in refs if ref in self._live]
        if routed or not any(dig(obj, "status", "readyReplicas") for obj in made):
            self._delete(made)

    def _delete(self, objects: list[Object]) -> None:
        for obj in objects:
            if not pods.is_leaving(obj):
                self._cache.report(f"delete {Ref.of(obj)}")
                policy = "Foreground" if obj["kind"] == "Deployment" else "Background"
                self._api.delete(obj, propagationPolicy=policy)
        self._await_gone(objects)

    def _await_gone(self, objects: list[Object]) -> None:
        doomed, left = {obj["metadata"]["uid"] for obj in objects}, list(map(Ref.of, objects))
        for _ in backoff(self._api.stop, _DELETION_TIMEOUT, longest=0.5) if doomed else ():
            if not (left := [ref for ref, obj in self._ours() if obj["metadata"]["uid"] in doomed]):
                break
        if left:
            raise KubetrialError(f"{left[0]} is still being deleted; see its pods and finalizers")


def _state(deployment: Object | None) -> str:
    if deployment is None:
        return "Missing"
    if not dig(deployment, "status", "readyReplicas"):
        return "OutOfService"
    return "Updating" if workloads.rollout_remaining(deployment) else "InService"
