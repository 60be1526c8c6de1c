"""Compares what is desired with what exists, and decides what each model needs. It is pure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from kubetrial.spec.objects import Object, Ref, dig, labels_of, parse_quantity
from kubetrial.trials.backend import Action

_QUANTITIES = ("averageValue", "resources")


@dataclass(frozen=True)
class ModelChange:
    """What a pass is to do about one Model resource."""

    action: Literal["create", "update", "delete", "noop"]
    model: Object
    """The resource as it should be. An update keeps the metadata that it has."""
    actual: Object | None = None
    note: str = ""

    @property
    def name(self) -> str:
        return str(self.model["metadata"]["name"])

    def as_action(self) -> Action:
        return Action(self.action, Ref.of(self.model), self.note)


def plan_models(
    desired: Iterable[Object],
    actual: Iterable[Object],
    *,
    is_backed: Callable[[str], bool],
    delete_unused: bool,
) -> list[ModelChange]:
    """One change for each model. `is_backed` says whether the target has the model of that name."""
    unused = {model["metadata"]["name"]: model for model in actual}
    changes = [
        _change(model, unused.pop(model["metadata"]["name"], None), is_backed) for model in desired
    ]
    for model in unused.values():
        kept = ModelChange("noop", model, model, "unused, and kept")
        changes.append(ModelChange("delete", model, model) if delete_unused else kept)
    return changes


def _change(
    desired: Object, actual: Object | None, is_backed: Callable[[str], bool]
) -> ModelChange:
    if actual is None:
        return ModelChange("create", desired)
    name = desired["metadata"]["name"]
    metadata = actual["metadata"] | {"labels": labels_of(actual) | labels_of(desired)}
    model = actual | {"metadata": metadata, "spec": desired["spec"]}
    if _without_defaults(actual.get("spec")) != _without_defaults(desired["spec"]):
        return ModelChange("update", model, actual, "its spec differs")
    if dig(actual, "status", "sageMakerModelName") != name or not is_backed(name):
        return ModelChange("update", model, actual, "nothing backs it yet")
    return ModelChange("noop", actual, actual)


def _without_defaults(value: Any) -> Any:
    """Drop default values, which a definition of Model that someone else installed may fill in."""
    if isinstance(value, list):
        return [_without_defaults(item) for item in value]
    if isinstance(value, dict):
        inner = {key: _without_defaults(item) for key, item in value.items()}
        return {k: v for k, v in inner.items() if v and (k, v) != ("mode", "SingleModel")}
    return value


def satisfies(live: Any, desired: Any, *, amounts: bool = False) -> bool:
    """Whether a live object has all that is desired. What the server has added is not drift."""
    if isinstance(desired, dict):
        live = live if isinstance(live, dict) else {}
        return all(
            satisfies(live.get(key), inner, amounts=amounts or key in _QUANTITIES)
            for key, inner in desired.items()
        )
    if isinstance(desired, list):
        return len(live or ()) == len(desired) and all(map(satisfies, live or (), desired))
    if live is None:  # the server leaves out what is empty
        return not desired
    return bool(parse_quantity(live) == parse_quantity(desired) if amounts else live == desired)
