"""One pass towards one goal: observe, provide models, await their names, switch traffic, prune.

No step remembers anything between passes. Each looks at what is there, so a pass that was killed
is finished by the next.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kubetrial.cluster.api import Api
from kubetrial.cluster.view import View
from kubetrial.cluster.watch import Watches
from kubetrial.errors import InputError, TrialFailure
from kubetrial.hosting.goal import Goal
from kubetrial.hosting.planner import Change, plan_models
from kubetrial.hosting.records import DEFINITION, Records
from kubetrial.hosting.target import Part, Target, TargetName, in_parallel
from kubetrial.objects import Ref, dig
from kubetrial.site import Action


class Reconciler:
    def __init__(self, goal: Goal, target: Target, view: View, *, delete_unused: bool) -> None:
        self.goal, self.target = goal, target
        self._view, self._records = view, Records(view.api, goal)
        self._delete_unused = delete_unused
        self._changes: dict[str, Change] = {}

    @property
    def pending(self) -> list[str]:
        """The Model resources that need to be provided."""
        return [name for name, c in self._changes.items() if c.action in ("create", "update")]

    def observe(self) -> list[Action]:
        """Plan the pass, changing nothing."""
        serving, actual = self.target.observe(), self._records.all()
        changes = plan_models(
            self.goal.models.values(),
            actual,
            is_backed=self.target.has_model,
            delete_unused=self._delete_unused,
        )
        self._changes = {change.name: change for change in changes}
        if self.pending:
            self._records.refuse_if_contested(actual)
        undefined = self.pending and not self._records.are_defined()
        return [
            *([Action("create", DEFINITION)] if undefined else []),
            *(change.as_action() for change in changes if change.action != "delete"),
            *(action for action in serving if self._delete_unused or action.action != "delete"),
            *(change.as_action() for change in changes if change.action == "delete"),
        ]

    def define(self) -> None:
        if self.pending:
            self._records.define()

    def provide(self, name: str) -> None:
        """Record a model, and back it. A refusal goes in its status, for `await_names` to find.

        An update is recorded last, so that one which is interrupted is still seen to be due.
        """
        change = self._changes[name]
        self._view.report(str(change.as_action()))
        if change.actual is None:
            self._records.create(change.model)
        try:
            more = self.target.provide(change.model)
        except TrialFailure as refusal:
            self._records.report(change, {"status": "Error", "additional": refusal.message})
            return
        if change.actual:
            self._records.update(change)
        self._records.report(change, {"status": "Created", "sageMakerModelName": name} | more)

    def await_names(self) -> dict[str, str]:
        """The backing name of each model in the spec, as its record gives it."""
        known = self._records.all() if self.pending else [c.model for c in self._changes.values()]
        statuses = {Ref.of(model): model.get("status", {}) for model in known}
        names = {}
        for name, model in self.goal.models.items():
            status = statuses.get(Ref.of(model), {"additional": "it was deleted meanwhile"})
            if not status.get("sageMakerModelName"):
                why = status.get("additional", "it has no name yet")
                raise TrialFailure("AwaitingModel", f"model `{name}` ({Ref.of(model)}): {why}")
            names[name] = status["sageMakerModelName"]
        return names

    def switch_traffic(self) -> None:
        if not self.goal.deleting:
            self.target.switch()

    def prune(self) -> None:
        """A record goes last, when nothing that it stands for is left."""
        if self._delete_unused:
            self.target.prune()
            unused = [
                change.model for change in self._changes.values() if change.action == "delete"
            ]
            in_parallel(self._view.api.delete, unused)
            self._records.await_gone(unused)

    def parts(self) -> list[Part]:
        """What `observe` saw."""
        parts = self.target.parts()
        for name, change in self._changes.items():
            status = dig(change.actual, "status", default={})
            state = status.get("status", "Pending") if change.actual else "Missing"
            parts.append(Part("Model", name, state, status))
        return parts


@dataclass(frozen=True)
class Steps:
    """How each step is taken. A flow puts a task around each."""

    observe: Callable[[Reconciler], list[Action]] = Reconciler.observe
    provide: Callable[[Reconciler, str], None] = Reconciler.provide
    await_names: Callable[[Reconciler], dict[str, str]] = Reconciler.await_names
    switch_traffic: Callable[[Reconciler], None] = Reconciler.switch_traffic
    prune: Callable[[Reconciler], None] = Reconciler.prune

    def roll_out(self, reconciler: Reconciler) -> dict[str, str]:
        """All but the pruning. Returns the backing name of each model."""
        self.observe(reconciler)
        reconciler.define()
        in_parallel(lambda name: self.provide(reconciler, name), reconciler.pending)
        names = self.await_names(reconciler)
        self.switch_traffic(reconciler)
        return names


@contextmanager
def reconciling(
    api: Api,
    goal: Goal,
    target: TargetName,
    report: Callable[[str], None] = lambda what: None,
    *,
    delete_unused: bool = True,
) -> Iterator[Reconciler]:
    view = View(api.but(guard=lambda namespace: api.stop.check()), Watches(api), report)
    try:
        yield Reconciler(goal, _target(target, goal, view), view, delete_unused=delete_unused)
    finally:
        view.watches.close()


def _target(name: TargetName, goal: Goal, view: View) -> Target:
    if name == "kubernetes":
        from kubetrial.hosting.kubernetes.target import KubernetesTarget

        return KubernetesTarget(goal, view)
    try:
        from kubetrial.hosting.sagemaker.target import SageMakerTarget
    except ModuleNotFoundError as error:
        raise InputError("the sagemaker target needs kubetrial's `sagemaker` extra") from error
    return SageMakerTarget(goal, view.api.stop, view.report)
