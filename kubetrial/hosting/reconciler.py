"""The steps of one pass: observe, plan, create and update models, await names, switch, prune.

No step remembers anything between passes. Each looks at what is there, so a pass that was killed
is finished by the next.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kubetrial.errors import InputError, TrialFailure
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.model_resources import DEFINITION, ModelResources
from kubetrial.hosting.planner import ModelChange, plan_models
from kubetrial.hosting.targets.interface import AT_ONCE, HostedResource, HostingTarget, TargetName
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.watch import Watches
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.spec.reasons import Reason
from kubetrial.store import HostingLocation
from kubetrial.trials.backend import Action
from kubetrial.waiting import in_parallel

log = logging.getLogger(__name__)


@dataclass
class Reconciler:
    """Takes one deployment from what exists to what is desired. Its methods are a pass's steps."""

    desired: DesiredState
    target: HostingTarget
    cache: ClusterCache
    delete_unused: bool = True
    remember: Callable[[HostingLocation], None] = lambda location: None
    """Stores where the pass will make things, so that a later one finds them if this one dies."""
    _records: list[Object] = field(default_factory=list)
    _changes: dict[str, ModelChange] = field(default_factory=dict)

    def roll_out(self, on_serving: Callable[[str], None]) -> dict[str, str]:
        """A whole pass outside a flow. `on_serving` gets the address once that has the traffic."""
        self.preview()
        self.prepare()
        in_parallel(self.create, self.models_to("create"), AT_ONCE)
        in_parallel(self.update, self.models_to("update"), AT_ONCE)
        names = self.await_names()
        on_serving(self.switch_traffic())
        self.prune()
        return names

    def preview(self) -> list[Action]:
        """What a pass would do."""
        self.observe()
        return self.plan()

    def observe(self) -> list[str]:
        """Read what exists, in the cluster and on the target, and return the models' names."""
        self._records = self._models.all()
        self.target.observe(self._records)
        return [record["metadata"]["name"] for record in self._records]

    def plan(self) -> list[Action]:
        """Decide, for each object, between create, update, delete and noop."""
        changes = plan_models(
            self.desired.models.values(),
            self._records,
            is_backed=self.target.has_model,
            delete_unused=self.delete_unused,
        )
        self._changes = {change.name: change for change in changes}
        if self._has_work:
            self._models.refuse_if_operator_runs(self._records)
        undefined = self._has_work and not self._models.are_defined()
        actions = [
            *([Action("create", DEFINITION)] if undefined else []),
            *(change.as_action() for change in changes if change.action != "delete"),
            *self.target.plan(),
            *(Action("delete", ref) for ref in self.target.unused() if self.delete_unused),
            *(change.as_action() for change in changes if change.action == "delete"),
        ]
        for action in actions:
            log.debug("planned: %s", action)
        return actions

    def warnings(self) -> list[str]:
        """Where the plan will not do what the user may expect."""
        ignored = [
            f"an autoscaler owns the count of variant {variant.variant_name}, so the new "
            "`initialInstanceCount` has no effect; change the autoscaler's bounds"
            for variant in self.desired.variants
            if variant.variant_name in self.target.autoscaled
            and self.desired.has_edited(variant, "initial_instance_count")
        ]
        kept = [
            f"the old endpoint {name} still serves; once no client calls it, apply the file with "
            "--delete-old-endpoints"
            for name in self.target.old_endpoints()
        ]
        return [*ignored, *kept, *self.target.warnings()]

    def models_to(self, action: str) -> list[str]:
        """The Model resources for which the plan has that action."""
        return [name for name, change in self._changes.items() if change.action == action]

    def prepare(self) -> None:
        """Before the first write: store where things will go, and define the kind `Model`."""
        self.remember(self.target.location)
        if self._has_work:
            self._models.define()

    def create(self, name: str) -> Object:
        """Record a new model, have the target make it, and return its status."""
        change = self._changes[name]
        self.cache.report(str(change.as_action()))
        self._models.create(change.model)
        self._models.report(change, status := self._provide(name))
        return status

    def update(self, name: str) -> Object:
        """Repair a model. Its resource is written last, so an interrupted repair is redone."""
        change = self._changes[name]
        self.cache.report(str(change.as_action()))
        if (status := self._provide(name))["status"] == "Created":
            self._models.update(change)
        self._models.report(change, status)
        return status

    def await_names(self) -> dict[str, str]:
        """The backing name of each model in the spec, as its record gives it."""
        known = self._models.all() if self._has_work else self._records
        statuses = {Ref.of(model): model.get("status", {}) for model in known}
        names = {}
        for name, model in self.desired.models.items():
            status = statuses.get(Ref.of(model), {"additional": "it was deleted meanwhile"})
            if not status.get("sageMakerModelName"):
                why = status.get("additional", "it has no name yet")
                raise TrialFailure(
                    Reason.AWAITING_MODEL, f"model `{name}` ({Ref.of(model)}): {why}"
                )
            names[name] = status["sageMakerModelName"]
        return names

    def switch_traffic(self) -> str:
        """Bring up the variants, send them the traffic once they serve, and return the address."""
        self.target.switch()
        return self.target.address

    def prune(self) -> None:
        """Delete what is no longer desired. Model resources go last, after what they describe."""
        if self.delete_unused:
            self.target.prune()
            unused = [self._changes[name].model for name in self.models_to("delete")]
            in_parallel(self.cache.api.delete, unused, AT_ONCE)
            self._models.await_gone(unused)

    def parts(self) -> list[HostedResource]:
        """What `observe` saw."""
        parts = self.target.parts()
        recorded = {record["metadata"]["name"]: record for record in self._records}
        for name in dict.fromkeys([*self.desired.definitions, *recorded]):
            status = dig(recorded.get(name), "status", default={})
            state = status.get("status", "Pending") if name in recorded else "Missing"
            parts.append(HostedResource("Model", name, state, status))
        return parts

    @property
    def _models(self) -> ModelResources:
        return ModelResources(self.cache.api, self.desired)

    @property
    def _has_work(self) -> bool:
        return any(change.action in ("create", "update") for change in self._changes.values())

    def _provide(self, name: str) -> Object:
        """Have the target make the model. An error goes in the status, for `await_names`."""
        try:
            return {"status": "Created", "sageMakerModelName": name} | self.target.provide(name)
        except TrialFailure as refusal:
            return {"status": "Error", "additional": refusal.message}


RollOut = Callable[[Reconciler, Callable[[str], None]], dict[str, str]]
"""Makes a pass, as `Reconciler.roll_out` does. The flow's has a task for each step."""


@contextmanager
def reconciling(
    api: Api,
    desired: DesiredState,
    target: TargetName,
    report: Callable[[str], None] = lambda what: None,
    *,
    delete_unused: bool = True,
) -> Iterator[Reconciler]:
    cache = ClusterCache(api.but(guard=lambda namespace: api.stop.check()), Watches(api), report)
    try:
        yield Reconciler(desired, _target(target, desired, cache), cache, delete_unused)
    finally:
        cache.watches.close()


def _target(name: TargetName, desired: DesiredState, cache: ClusterCache) -> HostingTarget:
    if name == "kubernetes":
        from kubetrial.hosting.targets.kubernetes.target import KubernetesTarget

        return KubernetesTarget(desired, cache)
    try:
        from kubetrial.hosting.targets.sagemaker.target import SageMakerTarget
    except ModuleNotFoundError as error:
        raise InputError("the sagemaker target needs kubetrial's `sagemaker` extra") from error
    return SageMakerTarget(desired, cache.api.stop, cache.report)
