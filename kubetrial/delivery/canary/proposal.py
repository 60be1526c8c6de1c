"""Chooses the change that a canary tries, and refuses what must not have another pod."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from kubetrial.delivery.promotion import Promotion
from kubetrial.errors import InputError
from kubetrial.experiments.checking.change import ProposedChange, Resizer
from kubetrial.experiments.checking.doubts import capacity_doubts, runtimes_of
from kubetrial.experiments.operations.results import latest_findings
from kubetrial.kube.client.api import Api
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, dig, lasting_containers, parse_quantity
from kubetrial.spec.objects.fields import differences
from kubetrial.store import Database, Experiments, Identity
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.production import Production, floors_of, with_headroom
from kubetrial.workloads.reservation import SUFFIXES, is_guaranteed, request_of
from kubetrial.workloads.scaling import capacity_resources

_WHY_NOT = {
    "StatefulSet": "each of its pods has an identity, which an added one would lack",
    "DaemonSet": "it runs one pod on each node, and no more",
    "Job": "an added pod would do its work twice",
    "CronJob": "an added pod would do its work twice",
}
_INSTEAD = "`kubetrial check` tries the change on a copy instead"
_LEAST_REQUESTS = {"cpu": 10, "memory": 16}


def refuse_kind(ref: Ref) -> None:
    if why := _WHY_NOT.get(ref.kind):
        raise InputError(f"{ref} cannot have a canary, as {why}; {_INSTEAD}")


def refuse_another_pod(workload: Workload) -> None:
    """Raises `InputError` if the workload's own spec shows that one more pod could do harm."""
    ref = workload.ref
    why = ""
    if dig(workload.workload, "spec", "strategy", "type") == "Recreate":
        why = "its strategy Recreate says that old and new pods must not run together"
    elif workload.unshared_claims:
        why = f"its claim {workload.unshared_claims[0]} is ReadWriteOnce"
    elif workload.template["spec"].get("hostNetwork"):
        why = "its pods use their node's network and ports"
    if why:
        raise InputError(f"{ref} cannot have a canary, as {why}; {_INSTEAD}")
    if remaining := workloads.rollout_remaining(workload.workload):
        raise InputError(f"{ref} is waiting for {remaining}; start the canary once it is stable")


def only_pods(change: ProposedChange, *, was_given: bool) -> ProposedChange:
    """The part of a change that one pod can try. The rest is refused if the user gave it.

    A higher `maxReplicas` stays in it untried, as smaller pods need that and it does no harm.
    """
    today = change.found.workload
    workload = deepcopy(today)
    workload["spec"]["template"] = change.workload["spec"]["template"]
    left_out, others = [], []
    if workloads.desired_pods(change.workload) != workloads.desired_pods(today):
        left_out.append("the replicas")
    for was, now in change.others:
        kept = now if was["kind"] == "ConfigMap" else _with_higher_maximum(was, now)
        others.append((was, kept))
        if differences(kept, now):
            left_out.append(str(Ref.of(was)))
    if left_out and was_given:
        raise InputError(
            f"one pod cannot try a change to {left_out[0]}; "
            "leave that out, or use `kubetrial check`"
        )

    warnings = [f"the change to {what} is left out, as one pod cannot try it" for what in left_out]
    for_pods = replace(
        change, workload=workload, others=others, warnings=[*change.warnings, *warnings]
    )
    if not (differences(today, workload) or changed_config_maps(for_pods)):
        raise InputError(
            f"the pods of {change.found.ref} have these settings already; "
            "give others with --set or --from"
        )
    if doubt := next(capacity_doubts(for_pods), None):
        raise InputError(doubt)
    return for_pods


def _with_higher_maximum(was: Object, now: Object) -> Object:
    if was["kind"] != "HorizontalPodAutoscaler":
        return was
    most = max(was["spec"]["maxReplicas"], now["spec"]["maxReplicas"])
    return was | {"spec": was["spec"] | {"maxReplicas": most}}


def answer_of_tune(api: Api, workload: Workload, identity: Identity) -> ProposedChange | None:
    """What `tune` last recommended, if that was for this very version of the workload."""
    database = Database()
    record = Experiments(database).latest(identity)
    scope = record.definition.spec.scope if record else None
    if scope is None or scope.digest != workload.digest:
        return None
    findings = latest_findings(database, identity)
    if findings.promote_command is None or findings.chosen is None:
        return None
    changed, others = workload.workload, []
    for was, now in Promotion.of(findings, None, None, lambda _: None).changed_objects(api):
        if Ref.of(was) == workload.ref:
            changed = workload.workload | {"spec": now["spec"]}
        else:
            others.append((was, now))
    return ProposedChange(workload, changed, others)


def implied_by_usage(workload: Workload, production: Production) -> ProposedChange:
    """Requests that lie just above what the live pods used.

    Limits stay, as that use may miss rarer work, unless only then the pods stay Guaranteed. So do
    the requests that an HPA goes by, as it would answer smaller pods with more of them.
    """
    resizer, limits_follow = Resizer(workload), is_guaranteed(admitted_spec(workload))
    autoscaled = capacity_resources(workload.autoscaler) if workload.autoscaler else []
    for floor in floors_of(production, headroom=0):
        if (
            floor.exhausted
            or floor.resource in autoscaled
            or floor.container not in resizer.holders
        ):
            continue
        amount = max(with_headroom(floor.used, 0), _LEAST_REQUESTS[floor.resource])
        if amount < request_of(resizer.today[floor.container], floor.resource):
            quantity = parse_quantity(f"{amount}{SUFFIXES[floor.resource]}")
            resizer.request(floor.container, floor.resource, quantity, with_limit=limits_follow)
    if not differences(workload.workload, resizer.workload):
        raise InputError(
            f"`tune` has no answer for this version of {workload.ref}, and the usage of its pods "
            "implies no lower request; say what to try with --set or --from"
        )
    return ProposedChange(workload, resizer.workload)


def changed_config_maps(change: ProposedChange) -> Sequence[Object]:
    """Those that the candidate reads, and that the cluster does not have in this form."""
    changed = [now for was, now in change.pairs if was["kind"] == "ConfigMap"]
    return [*changed, *change.created]


def may_need_less_memory(change: ProposedChange) -> frozenset[str]:
    """The containers that the change may make thriftier, and with them the pod's empty name."""
    before, after = _settings_of(change.found), _settings_of(change.after)
    edited = {config_map["metadata"]["name"] for config_map in changed_config_maps(change)}
    thriftier = {
        name
        for name, settings in after.items()
        if settings != before.get(name) or edited & set(workloads.used_by(settings, "ConfigMap"))
    }
    for name, (was, now) in runtimes_of(change).items():
        if 0 < now.cap_mib < was.cap_mib:
            thriftier.add(name)
        elif 0 < was.cap_mib < now.cap_mib:
            thriftier.discard(name)
    return frozenset({"", *thriftier} if thriftier else ())


def _settings_of(workload: Workload) -> dict[str, Object]:
    """By container, a pod spec of it alone, with the volumes that it mounts and no resources."""
    spec, settings = workload.template["spec"], {}
    for container in lasting_containers(spec):
        mounted = {mount["name"] for mount in container.get("volumeMounts") or ()}
        settings[container["name"]] = {
            "containers": [container | {"resources": {}}],
            "volumes": [each for each in spec.get("volumes") or () if each["name"] in mounted],
        }
    return settings
