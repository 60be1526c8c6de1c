"""Checking that pods have the settings that were asked for.

A VPA, GKE Autopilot or any mutating webhook may change a workload as it is written, or its pods as
they are created. A trial would then pass on settings that were never tried.
"""

from collections.abc import Iterator
from decimal import Decimal

from kubetrial.errors import InfrastructureFault
from kubetrial.spec.objects import Object, Ref, all_containers, dig, parse_quantity
from kubetrial.spec.reasons import Reason

_PRECISION = Decimal("0.001")  # the API server rounds a quantity up to this


def differences(asked: Object, actual: Object, original: Object | None = None) -> list[str]:
    """The settings of `asked` that `actual` lacks. Each is a pod or has a pod template.

    With `original`, they are the resources and variables in which `asked` differs from it. Without,
    they are all resources, but no variable: webhooks set many that have nothing to do with a trial.
    What was only added, such as a sidecar or a default limit, is no difference.
    """
    has, had = dict(_resources(actual)), dict(_resources(original or {}))
    found = [
        f"{what} is {has.get(what, 'unset')}, not {amount}"
        for what, amount in _resources(asked)
        if not _same_amount(amount, had.get(what)) and not _same_amount(amount, has.get(what))
    ]
    if original is not None:
        has, had = dict(_variables(actual)), dict(_variables(original))
        # Webhooks append their agents to variables such as JAVA_TOOL_OPTIONS, which does no harm.
        found += [
            f"{what} is overridden"
            for what, value in _variables(asked)
            if value != had.get(what) and not set(value.split()) <= set(has.get(what, "").split())
        ]
    return found


def raise_if_altered(asked: Object, actual: Object, original: Object | None = None) -> None:
    if found := differences(asked, actual, original):
        raise InfrastructureFault(
            Reason.POD_ALTERED,
            f"{Ref.of(actual)} does not have the trial's settings: {'; '.join(found)}. "
            "Turn off the VPA or the webhook that changes them, or try only values that it keeps",
        )


def _pod_spec(obj: Object) -> Object:
    spec = obj.get("spec") if obj.get("kind") == "Pod" else dig(obj, "spec", "template", "spec")
    return spec if isinstance(spec, dict) else {}


def _resources(obj: Object) -> Iterator[tuple[str, str]]:
    holders = {
        f"container {container.get('name')}": container
        for container in all_containers(_pod_spec(obj))
    }
    for whose, holder in (holders | {"the pod": _pod_spec(obj)}).items():
        for section in ("request", "limit"):
            for name, amount in dig(holder, "resources", f"{section}s", default={}).items():
                yield f"the {name} {section} of {whose}", str(amount)


def _variables(obj: Object) -> Iterator[tuple[str, str]]:
    for container in all_containers(_pod_spec(obj)):
        for variable in container.get("env") or ():
            what = f"variable {variable.get('name')} of container {container.get('name')}"
            yield what, str(variable.get("value") or "")


def _same_amount(one: str, other: str | None) -> bool:
    try:
        return other is not None and abs(parse_quantity(one) - parse_quantity(other)) < _PRECISION
    except ValueError:  # a custom resource may hold any text there
        return one == other
