"""A proposed change, as the objects before and after it, and the change that `--set` describes."""

import math
import re
import secrets
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from decimal import Decimal

from kubetrial.errors import InputError
from kubetrial.files.syntax import suggestion
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.report.changes import Change
from kubetrial.spec.objects import Object, Ref, dig, labels_of, parse_quantity
from kubetrial.spec.objects.fields import differences
from kubetrial.workloads.containers import admitted_spec, main_container
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import RESOURCES, Resource, amount, is_guaranteed, request_of

_MOST_CORES = 512


@dataclass(frozen=True)
class ProposedChange:
    """What somebody proposes for a workload, and for the ConfigMaps and the HPA that go with it."""

    found: Workload
    workload: Object
    """The workload with the change made."""
    others: Sequence[tuple[Object, Object]] = ()
    """Other objects, before and after."""
    created: Sequence[Object] = ()
    """ConfigMaps that the changed pods read, and that do not exist yet."""
    warnings: Sequence[str] = ()

    @property
    def after(self) -> Workload:
        return replace(self.found, workload=self.workload)

    @property
    def autoscaler(self) -> Object:
        """The workload's HPA, which it must have, with the change made."""
        today = self.found.autoscaler
        assert today, "it has an HPA"
        return next((now for was, now in self.others if Ref.of(was) == Ref.of(today)), today)

    @property
    def pairs(self) -> list[tuple[Object, Object]]:
        """Each object that really changes, before and after."""
        pairs = ((self.found.workload, self.workload), *self.others)
        return [pair for pair in pairs if differences(*pair)]

    @property
    def is_resources_alone(self) -> bool:
        """Whether the pods differ in nothing but requests and limits, and no other object does."""
        before, after = (_without_resources(each.template) for each in (self.found, self.after))
        return before == after and len(self.pairs) <= 1

    def as_change(self) -> Change:
        return Change(self.pairs, self.found.digest)


class Resizer:
    """Edits the requests and limits of a copy of a workload's object."""

    def __init__(self, found: Workload) -> None:
        self.workload = deepcopy(found.workload)
        self._pod = pod_spec_in(self.workload)
        self.today = dict(holders(admitted_spec(found)))
        self.holders = dict(holders(self._pod))

    def request(
        self, container: str, resource: Resource, value: Decimal, *, with_limit: bool
    ) -> None:
        """`with_limit` keeps the limit's ratio to the request, as the VPA does."""
        today = self.today[container]
        limit = amount(resource, dig(today, "resources", "limits", resource))
        self.put(container, "requests", resource, value)
        if with_limit and limit:
            self.put(container, "limits", resource, value * limit / request_of(today, resource))

    def put(self, container: str, side: str, resource: Resource, value: Decimal | None) -> None:
        """In cores or bytes. None removes it."""
        amounts = self.holders[container].setdefault("resources", {}).setdefault(side, {})
        if value is None:
            amounts.pop(resource, None)
        else:
            amounts[resource] = quantity(resource, value)


def quantity(resource: Resource, value: Decimal) -> str:
    """Rounded up to millicores or MiB."""
    if resource == "cpu":
        return f"{math.ceil(round(value * 1000, 6))}m"
    return f"{math.ceil(round(value / 2**20, 6))}Mi"


def pod_spec_in(workload: Object) -> Object:
    spec = dig(workload, "spec", "jobTemplate", "spec", default=workload["spec"])
    pod: Object = spec["template"]["spec"]
    return pod


def holders(pod_spec: Object) -> Iterator[tuple[str, Object]]:
    """All that can have `resources`, by name. The pod itself has the empty name."""
    yield "", pod_spec
    for group in ("containers", "initContainers"):
        yield from ((each["name"], each) for each in pod_spec.get(group) or ())


def _without_resources(template: Object) -> Object:
    template = deepcopy(template)
    for _, holder in holders(template["spec"]):
        holder.pop("resources", None)
    return template


def with_settings(
    change: ProposedChange,
    settings: Sequence[str],
    container: str | None,
    *,
    lower_limits: bool = False,
) -> ProposedChange:
    """The change with each `NAME=VALUE` made on top. The names are those of `tune`'s parameters.

    As in `tune`, a limit stays under a lower request, unless it may fall or the pod is Guaranteed.
    """
    limits_follow = lower_limits or is_guaranteed(admitted_spec(change.after))
    resizer, main = Resizer(change.after), main_container(change.after, container)["name"]
    names: dict[str, tuple[str, Resource]] = {
        re.sub(r"\W", "_", f"{name}_{resource}"): (name, resource)
        for name in filter(None, resizer.holders)
        for resource in RESOURCES
    }
    for resource in RESOURCES:
        names[resource] = ("" if request_of(resizer.holders[""], resource) else main, resource)
    known = [*names, *(f"{name}_limit" for name in names), "replicas", "max_replicas"]
    given: dict[str, str] = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        name = re.sub(r"\W", "_", name)
        if not (equals and text):
            raise InputError(f"--set {setting}: there is no value; write it as cpu=200m")
        if name not in known:
            raise InputError(
                f"--set {setting}: there is no setting `{name}`; "
                + suggestion(name, known, f"use one of {', '.join(known)}, or --from a manifest")
            )
        if given.setdefault(name, text) != text:
            raise InputError(f"--set {setting}: `{name}` is already set; give it once")
    for name, text in sorted(given.items(), key=lambda each: each[0].endswith("_limit")):
        if name == "replicas":
            resizer.workload["spec"]["replicas"] = _replicas(change.found, text)
        elif name == "max_replicas":
            change = _with_max_replicas(change, text)
        elif name in names:
            holder, resource = names[name]
            value = _amount(name, resource, text)
            rises = amount(resource, str(value)) > request_of(resizer.today[holder], resource)
            resizer.request(holder, resource, value, with_limit=limits_follow or rises)
        else:
            holder, resource = names[name.removesuffix("_limit")]
            limit = None if text.lower() == "none" else _amount(name, resource, text)
            resizer.put(holder, "limits", resource, limit)
    return replace(change, workload=resizer.workload)


def as_admitted(api: Api, obj: Object, source: str) -> Object:
    """The object with the server's defaults, from a dry run that creates it under another name.

    A dry run of a patch would need the right to change the original.
    """
    ref, body = Ref.of(obj), deepcopy(obj)
    name = f"kubetrial-check-{secrets.token_hex(4)}"
    body["metadata"] = {"name": name, "namespace": ref.namespace, "labels": labels_of(obj)}
    body.pop("status", None)
    if ref.kind == "Job":  # its selector and labels name the Job that they were made for
        body["spec"].pop("selector", None)
        body["spec"]["template"].pop("metadata", None)
    try:
        return api.create(body, dry_run=True)
    except ApiError as error:
        if not error.rejected:
            raise
        said = str(error).replace(name, ref.name)
        raise InputError(f"{source}: the cluster would refuse this change: {said}") from None


def _amount(name: str, resource: Resource, text: str) -> Decimal:
    example = f"write it as {name}={'200m' if resource == 'cpu' else '256Mi'}"
    try:
        value = parse_quantity(text)
    except ValueError:
        raise InputError(f"--set {name}={text}: that is no quantity; {example}") from None
    if not (0 < value <= _MOST_CORES if resource == "cpu" else 2**20 <= value < 2**60):
        unit = "cores" if resource == "cpu" else "bytes"
        raise InputError(f"--set {name}={text}: that is {value:g} {unit}; {example}")
    return value


def _replicas(found: Workload, text: str) -> int:
    if found.ref.kind not in ("Deployment", "StatefulSet", "Rollout"):
        raise InputError(f"--set replicas={text}: a {found.ref.kind} has no replicas; drop it")
    if found.autoscaler:
        raise InputError(
            f"--set replicas={text}: {Ref.of(found.autoscaler)} sets them; "
            "give --from a manifest that changes it"
        )
    return _count("replicas", text)


def _with_max_replicas(change: ProposedChange, text: str) -> ProposedChange:
    if (today := change.found.autoscaler) is None:
        raise InputError(f"--set max_replicas={text}: {change.found.ref} has no HPA; drop it")
    proposed = change.autoscaler
    spec = proposed["spec"] | {"maxReplicas": _count("max_replicas", text)}
    others = [pair for pair in change.others if Ref.of(pair[0]) != Ref.of(today)]
    return replace(change, others=[*others, (today, proposed | {"spec": spec})])


def _count(name: str, text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,3}", text):
        raise InputError(f"--set {name}={text}: give a whole number from 1 to 9999")
    return int(text)
