"""The experiment that proves a change: `tune`'s load and bounds, and two settings to compare."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from functools import reduce

from kubetrial.errors import InputError
from kubetrial.experiments.checking.change import ProposedChange, holders
from kubetrial.experiments.tuning.draft import Draft, as_sentence
from kubetrial.experiments.tuning.metrics import cost_metric
from kubetrial.files import read_experiment
from kubetrial.spec import Assignments, Experiment, Metric, Parameter, Patch, Reference
from kubetrial.spec.cost import ReservedPods
from kubetrial.spec.objects import Object, PatchType, Ref, apply_patch, dig, merge_patch_between
from kubetrial.spec.objects.fields import ORDER, copied, differences
from kubetrial.spec.space import Search
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.reservation import (
    RESOURCES,
    SUFFIXES,
    amount,
    request_of,
    reserved,
    stages,
)
from kubetrial.workloads.scaling import scaling_of

TODAY: Assignments = {"settings": "today"}
PROPOSED: Assignments = {"settings": "proposed"}
_IS_PROPOSED = 'values.settings == "proposed"'


def experiment_for(
    change: ProposedChange, drafted: Draft, options: WorkloadOptions, peaks: Mapping[str, float]
) -> Experiment:
    """`drafted` is what `tune` would run, and `peaks` the MiB that live containers have needed.

    Only the change itself is made: unlike in `tune`, no heap or worker count follows it.
    """
    ref, tuning = change.found.ref, drafted.experiment()
    if not change.pairs:
        raise InputError(f"{ref} already has these settings, so there is nothing to check")
    settings = Parameter(
        name="settings", values=("today", "proposed"), baseline="today", role="other"
    )
    pods = (_pods(change.found, TODAY), _pods(change.after, PROPOSED))
    bounds = [metric for metric in tuning.spec.metrics if not metric.is_cost]
    bounds += _memory_bound(change, tuning.spec.search.memory_headroom, peaks)
    gaps = (*map(as_sentence, change.warnings), *tuning.spec.scope.gaps, *_notes_on_limits(change))
    checking = tuning.with_spec(
        budget=1,
        search=Search(candidate=PROPOSED),
        parameters=(settings,),
        patches=tuple(_patches(change)),
        metrics=(cost_metric(change.found, pods, options).metric, *bounds),
        scope=tuning.spec.scope.model_copy(update={"gaps": gaps}),
    )
    checking = checking.named(f"{tuning.name[:57].rstrip('-.')}-check")
    resources = (*tuning.resources, *change.created)
    return read_experiment(checking.model_copy(update={"resources": resources})).experiment


def _notes_on_limits(change: ProposedChange) -> Iterator[str]:
    for name, limits in trial_limits(change).items():
        holder = f"container {name}" if name else "the pod"
        for resource, limit in limits.items():
            yield (
                f"The runs limited {holder} to {limit} of {resource}, as it would otherwise "
                "borrow from an idle node what it no longer requests."
            )


def trial_limits(change: ProposedChange) -> dict[str, dict[str, str]]:
    """By container, the limits that hold a lowered request to what it promises.

    A pod borrows from an idle node up to its limit, so that any request would seem enough. In a
    trial, the limit is therefore no further above the request than it is today.
    """
    today = dict(holders(admitted_spec(change.found)))
    proposed = dict(holders(admitted_spec(change.after)))
    own = dict(holders(change.after.template["spec"]))
    held: dict[str, dict[str, str]] = {}
    for name in (name for name in own if name in today):
        for resource in RESOURCES:
            was, now = (request_of(each[name], resource) for each in (today, proposed))
            old_limit, limit = (
                amount(resource, dig(each[name], "resources", "limits", resource))
                for each in (today, proposed)
            )
            most = now and math.ceil(now * (old_limit or was) / (was or now))
            if 0 < now < (was or math.inf) and (most or now) < (limit or math.inf):
                held.setdefault(name, {})[resource] = f"{most or now}{SUFFIXES[resource]}"
    return held


def _patches(change: ProposedChange) -> Iterator[Patch]:
    """The workload is always a target, as that is what gets it copied."""
    found = change.found
    if found.ref.kind == "CronJob":  # trials run its Job, and `promote` changes the CronJob
        yield _patch(found.ref._replace(kind="Job"), *_between(*map(_job, (found, change.after))))
    for was, now in ((found.workload, change.workload), *change.others):
        if was is found.workload or differences(was, now):
            yield _patch(Ref.of(was), *_between(was, now))
    if held := trial_limits(change):
        pod: Object = {"resources": {"limits": held[""]}} if "" in held else {}
        for group in ("containers", "initContainers"):
            names = [each["name"] for each in change.after.template["spec"].get(group, ())]
            if items := [{"name": n, "resources": {"limits": held[n]}} for n in names if n in held]:
                pod[group] = items
        target = found.ref._replace(kind="Job") if found.ref.kind == "CronJob" else found.ref
        yield _patch(target, "strategic", {"spec": {"template": {"spec": pod}}}, trial_only=True)


def _job(workload: Workload) -> Object:
    return {"spec": workload.controller_spec}


def _between(was: Object, now: Object) -> tuple[PatchType, Object]:
    """A strategic patch of just the changed fields, or a merge patch where that falls short."""
    paths = [path for path in differences(was, now) if path[-1] != ORDER]
    empty: Object = {}
    patch = reduce(lambda into, path: copied(now, path, into, as_patch=True), paths, empty)
    if differences(apply_patch(was, "strategic", patch), now):
        return "merge", merge_patch_between(was, now)
    return "strategic", patch


def _patch(target: Ref, kind: PatchType, data: Object, *, trial_only: bool = False) -> Patch:
    literal = re.sub(r"\{(?=[{%#])", "{% raw %}{{% endraw %}", json.dumps(data, ensure_ascii=False))
    return Patch(
        target_ref=Reference(api_version=target.api_version, kind=target.kind, name=target.name),
        type=kind,
        patch=f"{{% if {_IS_PROPOSED} %}}\n{literal if data else ''}\n{{% endif %}}\n",
        trial_only=trial_only,
    )


def _pods(workload: Workload, settings: Assignments) -> ReservedPods:
    """What the workload reserves, which counts in the trials that have these settings."""
    cpu, memory = reserved(admitted_spec(workload))
    amounts = {"cpu": ((cpu,),), "memory": ((memory,),), "when": settings}
    return scaling_of(workload, None).untuned().pods.model_copy(update=amounts)


def _memory_bound(
    change: ProposedChange, headroom: float, peaks: Mapping[str, float]
) -> Iterator[Metric]:
    """A bound on the peak of each container whose memory is lowered, as a share of what is left."""
    before, after = admitted_spec(change.found), admitted_spec(change.after)
    today, name = dict(holders(before)), change.found.ref.name
    shares: dict[bool, list[str]] = {True: [], False: ["0"]}
    for container, holder in (("", after), *((c["name"], c) for c in next(stages(after)))):
        was, now = _memory(today.get(container, {})), _memory(holder)
        lowered = [(old, new) for old, new in zip(was, now, strict=True) if new < old]
        if lowered and container in today:
            usage = f'usage("{name}", "{container}")' if container else f'usage("{name}")'
            seen = peaks.get(container, 0) if container else sum(peaks.values())
            peak = f"{usage}.peak_memory_mib"  # with no figure at all, the run must fail
            peak = f"([{peak} | default(0), {seen:.0f}] | max)" if seen else peak
            old, new = lowered[0]
            shares[True].append(f"{peak} / {new}")
            shares[False] += [f"{peak} / {old}"] if old < math.inf else []
    if shares[True]:
        proposed, baseline = (f"([{', '.join(shares[key])}] | max)" for key in (True, False))
        yield Metric(
            name="memory_used_percent",
            minimize=True,
            optimize=False,
            max=round(100 / (1 + headroom / 100), 1),
            query=f"{{{{ 100 * ({proposed} if {_IS_PROPOSED} else {baseline}) }}}}",
            unit="%",
            role="other",
        )


def _memory(holder: Object) -> tuple[float, float]:
    """The request and the limit in MiB. One that is not set is no bound."""
    limit = amount("memory", dig(holder, "resources", "limits", "memory"))
    return request_of(holder, "memory") or math.inf, limit or math.inf
