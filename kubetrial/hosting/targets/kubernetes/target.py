"""The desired state as Deployments and Services, changed in an order that drops no request.

New variants become ready before they get traffic, and old ones shrink or go only when the
last router pod that sent them traffic has stopped.
"""

from collections.abc import Iterator
from datetime import datetime

from kubetrial.errors import Fault, InputError, KubetrialError, TrialFailure
from kubetrial.files.hosting import OPTIONS
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.planner import satisfies
from kubetrial.hosting.targets.interface import HostedResource
from kubetrial.hosting.targets.kubernetes.instance import rollout_timeout
from kubetrial.hosting.targets.kubernetes.manifests import AUTOSCALER, Manifests, scaled_by
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import is_owned, template_attempt
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.spec.reasons import Reason
from kubetrial.store import HostingLocation
from kubetrial.trials.backend import Action
from kubetrial.waiting import backoff

_DELETION_TIMEOUT = 180
_ROUTER_READY_TIMEOUT = 300


class KubernetesTarget:
    """Serves a deployment from pods. `HostingTarget` describes its methods."""

    def __init__(self, desired: DesiredState, cache: ClusterCache) -> None:
        self._desired, self._cache, self._api = desired, cache, cache.api
        self._live: dict[Ref, Object] = {}
        self._manifests = Manifests(desired, self._live)

    @property
    def address(self) -> str:
        host = f"{self._manifests.endpoint_name}.{self._desired.namespace}.svc"
        return f"http://{host}:{self._manifests.options.service_port}/invocations"

    @property
    def location(self) -> HostingLocation:
        return self._desired.location

    @property
    def autoscaled(self) -> set[str]:
        return {v.variant_name for v in self._desired.variants if self._manifests.is_autoscaled(v)}

    def observe(self, records: list[Object]) -> None:
        autoscalers = self._autoscalers()
        others = [each for each in autoscalers if not is_owned(each, self._desired.uid)]
        self._live = dict(self._ours(autoscalers))
        namespace = self._api.get_if_allowed(Ref("v1", "Namespace", "", self._desired.namespace))
        self._manifests = Manifests(self._desired, self._live, namespace, others)
        if self._desired.adopt and self._manifests.endpoint_ref not in self._live:
            self._live[self._manifests.endpoint_ref] = self._adoptable()

    def plan(self) -> list[Action]:
        actions = [self._action(obj) for obj in self._objects()]
        for action in actions:
            if action.action == "create":
                self._refuse_if_foreign(action.ref)
        return [*(Action("delete", Ref.of(obj)) for obj in self._dropped_autoscalers()), *actions]

    def unused(self) -> list[Ref]:
        return [Ref.of(obj) for obj in self._leftovers() if obj not in self._dropped_autoscalers()]

    def old_endpoints(self) -> list[str]:
        """They select the same router as the new one, and so serve the new models."""
        return [ref.name for ref in self._manifests.kept_endpoint_refs if ref in self._live]

    def warnings(self) -> list[str]:
        manifests = self._manifests
        found = [
            f"{Ref.of(autoscaler)} scales {scaled_by(autoscaler)}, but variant "
            f"{variant.variant_name} is to be {name}; point it there, or declare a policy instead"
            for variant in self._desired.variants
            for autoscaler in manifests.others_scaling(variant)
            if scaled_by(autoscaler) != (name := manifests.workload_name(variant))
        ]
        service = self._live.get(manifests.endpoint_ref)
        if service and not is_owned(service, self._desired.uid):
            found.append(f"the pods now behind {Ref.of(service)} stay; delete them afterwards")
        return found

    def has_model(self, name: str) -> bool:
        return True

    def provide(self, name: str) -> Object:
        """A model is only a definition, here as on SageMaker. Its variants are what runs it."""
        return {}

    def switch(self) -> None:
        manifests, variants = self._manifests, self._manifests.variants()
        timeout = max(rollout_timeout(each, manifests.options) for each in self._desired.variants)
        shrinking = list(filter(self._is_shrinking, variants))
        self._delete(self._dropped_autoscalers())
        try:
            self._bring_up([obj for obj in variants if obj not in shrinking], timeout)
        except Fault as fault:
            if fault.reason != Reason.API_UNAVAILABLE:
                self._remove_failed(variants)
            raise
        for obj in manifests.front():  # one by one, so that an adopted Service finds a ready router
            self._bring_up([obj], _ROUTER_READY_TIMEOUT)
        self._bring_up([*shrinking, *manifests.autoscalers()], timeout)

    def prune(self) -> None:
        leftovers = self._leftovers()
        if leftovers and not self._desired.deleting:  # a run that died may have left it draining
            self._await_ready([self._manifests.router_ref], _ROUTER_READY_TIMEOUT)
        self._delete(leftovers)

    def parts(self) -> list[HostedResource]:
        manifests, router = self._manifests, self._live.get(self._manifests.router_ref)
        service = manifests.endpoint_ref
        state = _state(router if service in self._live else None)
        parts = [HostedResource("Endpoint", service.name, state, {"address": self.address})]
        for variant, route in manifests.routes.items():
            workload = self._live.get(manifests.deployment_ref(route["workload"]))
            facts = {
                "deployment": route["workload"],
                "currentInstanceCount": dig(workload, "status", "readyReplicas", default=0),
                "desiredInstanceCount": dig(workload, "spec", "replicas", default=0),
                "currentWeight": route["weight"],
                "autoscaled": variant in self.autoscaled,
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

    def _ours(self, autoscalers: list[Object]) -> Iterator[tuple[Ref, Object]]:
        found = [each for each in autoscalers if is_owned(each, self._desired.uid)]
        for version, kind in (("v1", "Service"), ("apps/v1", "Deployment")):
            ref = Ref(version, kind, self._desired.namespace)
            found += self._api.find(ref, self._desired.selector)
        return ((Ref.of(obj), obj) for obj in found)

    def _autoscalers(self) -> list[Object]:
        """A role may lack the right to list them, unless the file declares some."""
        ref = AUTOSCALER._replace(namespace=self._desired.namespace)
        if self._desired.location.policies:
            return self._api.find(ref)
        return self._api.find_if_allowed(ref) or []

    def _adoptable(self) -> Object:
        """The endpoint's Service, if its clients would not notice it turning to our router."""
        ref = self._manifests.endpoint_ref
        if (service := self._api.get(ref)) is None:
            raise InputError(f"there is no {ref} to adopt; set `endpointName`, or drop --adopt")
        spec = service["spec"]
        ports = [each["port"] for each in spec.get("ports", ())]
        if len(ports) != 1 or not spec.get("selector") or spec.get("clusterIP") in (None, "None"):
            raise InputError(
                f"only a Service with one port, a selector and a cluster IP can be adopted, and "
                f"{ref} is not one; choose another `endpointName`"
            )
        if ports != [self._manifests.options.service_port]:
            raise InputError(
                f"the clients of {ref} use port {ports[0]}; "
                f"put `servicePort: {ports[0]}` in the annotation {OPTIONS}"
            )
        return service

    def _objects(self) -> list[Object]:
        return self._manifests.variants() + self._manifests.front() + self._manifests.autoscalers()

    def _dropped_autoscalers(self) -> list[Object]:
        """Those of variants that stay, deleted first, or they would undo the file's count."""
        staying = set(map(self._manifests.workload_name, self._desired.variants))
        unused = (obj for obj in self._leftovers() if obj["kind"] == AUTOSCALER.kind)
        return [obj for obj in unused if scaled_by(obj) in staying]

    def _leftovers(self) -> list[Object]:
        desired = {*map(Ref.of, self._objects()), *self._manifests.kept_endpoint_refs}
        return [obj for ref, obj in self._live.items() if ref not in desired]

    def _action(self, obj: Object) -> Action:
        ref = Ref.of(obj)
        if ref not in self._live or pods.is_leaving(self._live[ref]):
            return Action("create", ref)
        if not is_owned(self._live[ref], self._desired.uid):
            return Action("update", ref, "adopted, once the new pods are ready")
        return Action("noop" if satisfies(self._live[ref], obj) else "update", ref)

    def _is_shrinking(self, obj: Object) -> bool:
        """Whether this takes instances from a serving variant, which must wait for the router."""
        live = self._live.get(Ref.of(obj))
        if "replicas" not in obj["spec"] or not dig(live, "status", "readyReplicas"):
            return False
        return bool(obj["spec"]["replicas"] < dig(live, "spec", "replicas"))

    def _refuse_if_foreign(self, ref: Ref) -> None:
        if (existing := self._api.get(ref)) and not is_owned(existing, self._desired.uid):
            fix = "take it over with `kubetrial apply --adopt`, or choose another `endpointName`"
            fix = fix if ref == self._manifests.endpoint_ref else "remove it"
            raise InputError(f"{ref} exists and is not ours; {fix}")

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

    def _remove_failed(self, variants: list[Object]) -> None:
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
        for obj in objects:
            del self._live[Ref.of(obj)]

    def _await_gone(self, objects: list[Object]) -> None:
        doomed, left = {obj["metadata"]["uid"] for obj in objects}, list(map(Ref.of, objects))
        for _ in backoff(self._api.stop, _DELETION_TIMEOUT, longest=0.5) if doomed else ():
            ours = self._ours(self._autoscalers())
            if not (left := [ref for ref, obj in ours if obj["metadata"]["uid"] in doomed]):
                break
        if left:
            raise KubetrialError(f"{left[0]} is still being deleted; see its pods and finalizers")


def _state(deployment: Object | None) -> str:
    if deployment is None:
        return "Missing"
    if not dig(deployment, "status", "readyReplicas"):
        return "OutOfService"
    return "Updating" if workloads.rollout_remaining(deployment) else "InService"
