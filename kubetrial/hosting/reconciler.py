"""One pass towards one goal: observe, provide models, await their names, switch traffic, prune.

No step remembers anything between passes. Each looks at what is there, so a pass that was killed
is finished by the next.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kubetrial.backends import Action
from kubetrial.errors import InputError, TrialFailure
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.model_resources import DEFINITION, ModelResources
from kubetrial.hosting.planner import ModelChange, plan_models
from kubetrial.hosting.targets.interface import AT_ONCE, HostedResource, HostingTarget, TargetName
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.watch import Watches
from kubetrial.objects import Object, Ref, dig
from kubetrial.reasons import Reason
from kubetrial.threads import in_parallel

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(
        self,
        desired: DesiredState,
        target: HostingTarget,
        cache: ClusterCache,
        *,
        delete_unused: bool,
    ) -> None:
        self.desired, self.target = desired, target
        self._cache, self._models = cache, ModelResources(cache.api, desired)
        self._delete_unused = delete_unused
        self._changes: dict[str, ModelChange] = {}

    @property
    def pending(self) -> list[str]:
        """The Model resources that need to be provided."""
        return [name for name, c in self._changes.items() if c.action in ("create", "update")]

    def roll_out(self, on_serving: Callable[[str], None]) -> dict[str, str]:
        """A whole pass outside a flow. `on_serving` gets the address once that has the traffic."""
        self.observe()
        self.define()
        in_parallel(self.provide, self.pending, AT_ONCE)
        names = self.await_names()
        on_serving(self.switch_traffic())
        self.prune()
        return names

    def observe(self) -> list[Action]:
        """Plan the pass, changing nothing."""
        serving, actual = self.target.observe(), self._models.all()
        changes = plan_models(
            self.desired.models.values(),
            actual,
            is_backed=self.target.has_model,
            delete_unused=self._delete_unused,
        )
        self._changes = {change.name: change for change in changes}
        for change in changes:
            log.debug("planned: %s", change.as_action())
        if self.pending:
            self._models.refuse_if_contested(actual)
        undefined = self.pending and not self._models.are_defined()
        return [
            *([Action("create", DEFINITION)] if undefined else []),
            *(change.as_action() for change in changes if change.action != "delete"),
            *(action for action in serving if self._delete_unused or action.action != "delete"),
            *(change.as_action() for change in changes if change.action == "delete"),
        ]

    def define(self) -> None:
        if self.pending:
            self._models.define()

    def provide(self, name: str) -> Object:
        """Record a model, and back it. A refusal goes in its status, for `await_names` to find.

        An update is recorded last, so that one which is interrupted is still seen to be due.
        """
        change = self._changes[name]
        self._cache.report(str(change.as_action()))
        if change.actual is None:
            self._models.create(change.model)
        try:
            more = self.target.provide(change.model)
        except TrialFailure as refusal:
            status = {"status": "Error", "additional": refusal.message}
        else:
            status = {"status": "Created", "sageMakerModelName": name} | more
            if change.actual:
                self._models.update(change)
        self._models.report(change, status)
        return status

    def await_names(self) -> dict[str, str]:
        """The backing name of each model in the spec, as its record gives it."""
        known = self._models.all() if self.pending else [c.model for c in self._changes.values()]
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
        """A record goes last, when nothing that it stands for is left."""
        if self._delete_unused:
            self.target.prune()
            unused = [
                change.model for change in self._changes.values() if change.action == "delete"
            ]
            in_parallel(self._cache.api.delete, unused, AT_ONCE)
            self._models.await_gone(unused)

    def parts(self) -> list[HostedResource]:
        """What `observe` saw."""
        parts = self.target.parts()
        for name, change in self._changes.items():
            status = dig(change.actual, "status", default={})
            state = status.get("status", "Pending") if change.actual else "Missing"
            parts.append(HostedResource("Model", name, state, status))
        return parts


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
        yield Reconciler(
            desired, _target(target, desired, cache), cache, delete_unused=delete_unused
        )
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
