"""The experiment that proves a change: `tune`'s load and bounds, and two settings to compare."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from kubetrial.errors import InputError
from kubetrial.experiments.checking.change import ProposedChange, holders
from kubetrial.experiments.checking.doubts import capacity_doubts, limit_doubts, runtimes_of
from kubetrial.experiments.tuning.draft import Draft, as_sentence
from kubetrial.experiments.tuning.metrics import cost_metric
from kubetrial.files import read_experiment
from kubetrial.spec import Assignments, Experiment, Metric, Parameter, Patch, Reference
from kubetrial.spec.cost import ReservedPods
from kubetrial.spec.experiment import ExperimentSpec, Floor
from kubetrial.spec.objects import Object, PatchType, Ref, apply_patch, merge_patch_between
from kubetrial.spec.objects.fields import ORDER, copied, differences
from kubetrial.spec.space import Search
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import CPU_TOLERANCE, floor_of
from kubetrial.workloads.reservation import (
    limit_of,
    request_of,
    reserved,
    stages,
)
from kubetrial.workloads.scaling import scaling_of

TODAY: Assignments = {"settings": "today"}
PROPOSED: Assignments = {"settings": "proposed"}
_IS_PROPOSED = 'values.settings == "proposed"'


def check_name(tuning_name: str) -> str:
    return f"{tuning_name[:57].rstrip('-.')}-check"


def experiment_for(change: ProposedChange, drafted: Draft, options: WorkloadOptions) -> Experiment:
    """`drafted` is what `tune` would run, whose load, bounds and evidence the check takes over.

    Only the change itself is made: unlike in `tune`, no heap or worker count follows it.
    """
    ref, tuning = change.found.ref, drafted.experiment()
    if not change.pairs:
        raise InputError(f"{ref} already has these settings, so there is nothing to check")
    bounds = [metric for metric in tuning.spec.metrics if not metric.is_cost]
    scope, headroom = tuning.spec.scope, tuning.spec.search.memory_headroom
    bounds += _memory_bound(change, headroom, _live_needs(change, scope.floors, options))
    bounds += _cpu_bound(change, scope.floors)
    of_limits = [] if options.lower_limits else limit_doubts(change, scope.floors)
    scope = scope.but(
        gaps=(*map(as_sentence, change.warnings), *scope.gaps),
        doubts=(*scope.doubts, *of_limits, *capacity_doubts(change)),
        limit_doubts=tuple(of_limits),
        further=(),
    )
    compared = comparison_of(change, options)
    checking = tuning.with_spec(
        budget=compared.budget,
        search=tuning.spec.search.model_copy(update={"candidate": PROPOSED}),
        parameters=compared.parameters,
        patches=compared.patches,
        metrics=(*compared.metrics, *bounds),
        scope=scope,
    )
    checking = checking.named(check_name(tuning.name))
    resources = (*tuning.resources, *change.created)
    return read_experiment(checking.model_copy(update={"resources": resources})).experiment


def comparison_of(change: ProposedChange, options: WorkloadOptions) -> ExperimentSpec:
    """Today's settings and the proposed ones, with their cost, however they are then tried."""
    settings = Parameter(
        name="settings", values=("today", "proposed"), baseline="today", role="other"
    )
    pods = (_pods(change.found, TODAY), _pods(change.after, PROPOSED))
    return ExperimentSpec(
        budget=1,
        search=Search(candidate=PROPOSED),
        parameters=(settings,),
        patches=tuple(_patches(change)),
        metrics=(cost_metric(change.found, pods, options).metric,),
    )


def _patches(change: ProposedChange) -> Iterator[Patch]:
    """The workload is always a target, as that is what gets it copied."""
    found = change.found
    if found.ref.kind == "CronJob":  # trials run its Job, and `promote` changes the CronJob
        yield _patch(found.ref._replace(kind="Job"), *_between(*map(_job, (found, change.after))))
    for was, now in ((found.workload, change.workload), *change.others):
        if was is found.workload or differences(was, now):
            yield _patch(Ref.of(was), *_between(was, now))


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


def _patch(target: Ref, kind: PatchType, data: Object) -> Patch:
    literal = re.sub(r"\{(?=[{%#])", "{% raw %}{{% endraw %}", json.dumps(data, ensure_ascii=False))
    return Patch(
        target_ref=Reference(api_version=target.api_version, kind=target.kind, name=target.name),
        type=kind,
        patch=f"{{% if {_IS_PROPOSED} %}}\n{literal if data else ''}\n{{% endif %}}\n",
    )


def _pods(workload: Workload, settings: Assignments) -> ReservedPods:
    """What the workload reserves, which counts in the trials that have these settings."""
    cpu, memory = reserved(admitted_spec(workload))
    amounts = {"cpu": ((cpu,),), "memory": ((memory,),), "when": settings}
    return scaling_of(workload, None).untuned().pods.model_copy(update=amounts)


def _live_needs(
    change: ProposedChange, floors: Sequence[Floor], options: WorkloadOptions
) -> dict[str, float]:
    """By container, the MiB that its live pods needed. One that was killed needed all it had."""
    today, runtimes = dict(holders(admitted_spec(change.found))), runtimes_of(change)
    needs: dict[str, float] = {}
    for floor in (floor for floor in floors if floor.resource == "memory"):
        name = floor.container
        needs[name] = floor.used
        if floor.exhausted and name in today:
            needs[name] = max(floor.used, limit_of(today[name], "memory"))
        elif name in runtimes:
            # A smaller heap is a lower limit, and is judged as one. What it frees is not need.
            before, after = runtimes[name]
            fewer_workers = options.lower_limits and after.workers < before.workers
            if fewer_workers or 0 < after.cap_mib < before.cap_mib:
                needs[name] = before.needed_of(floor.used)
    return needs


def _cpu_bound(change: ProposedChange, floors: Sequence[Floor]) -> Iterator[Metric]:
    """A bound on the CPU of each container whose request is lowered, as a share of that request.

    A container borrows from an idle node up to its limit, so that any request would seem enough.
    """
    before, after = admitted_spec(change.found), admitted_spec(change.after)
    today, name = dict(holders(before)), change.found.ref.name
    proposed, baseline = [], ["0"]
    for container, holder in (("", after), *((c["name"], c) for c in next(stages(after)))):
        was, now = request_of(today.get(container, {}), "cpu"), request_of(holder, "cpu")
        if container not in today or not 0 < now < (was or math.inf):
            continue
        floor = floor_of(floors, before, container, "cpu")
        if floor and floor.used > now:
            proposed.append(f"{floor.used} / {now}")
        if limit_of(holder, "cpu") != now:
            usage = f'usage("{name}", "{container}")' if container else f'usage("{name}")'
            used = f"{usage}.cpu_millicores"  # with no figure at all, the run must fail
            used = f"({used} | default({floor.used}))" if floor else used
            proposed.append(f"{used} / {now}")
            baseline += [f"[{used} / {was}, 1] | min"] if was else []
    if proposed:
        most = 100 * (1 + CPU_TOLERANCE)  # the load is matched to production no more closely
        yield _share_metric("cpu_used_percent", most, proposed, baseline)


def _share_metric(name: str, most: float, proposed: list[str], baseline: list[str]) -> Metric:
    """The largest of some shares in percent, each of which is an expression."""
    if_proposed, if_today = (f"([{', '.join(shares)}] | max)" for shares in (proposed, baseline))
    return Metric(
        name=name,
        minimize=True,
        optimize=False,
        max=round(most, 1),
        query=f"{{{{ 100 * ({if_proposed} if {_IS_PROPOSED} else {if_today}) }}}}",
        unit="%",
        role="other",
    )


def _memory_bound(
    change: ProposedChange, headroom: float, needs: Mapping[str, float]
) -> Iterator[Metric]:
    """A bound on the peak of each container whose memory is lowered, as a share of what is left."""
    before, after = admitted_spec(change.found), admitted_spec(change.after)
    today, name = dict(holders(before)), change.found.ref.name
    proposed, baseline = [], ["0"]
    for container, holder in (("", after), *((c["name"], c) for c in next(stages(after)))):
        was, now = _memory(today.get(container, {})), _memory(holder)
        lowered = [(old, new) for old, new in zip(was, now, strict=True) if new < old]
        if lowered and container in today:
            usage = f'usage("{name}", "{container}")' if container else f'usage("{name}")'
            seen = needs.get(container, 0) if container else sum(needs.values())
            peak = f"{usage}.peak_memory_mib"  # with no figure at all, the run must fail
            peak = f"({peak} | default({seen:.0f}))" if seen else peak
            old, new = lowered[0]
            proposed += [f"{peak} / {new}", f"{seen:.0f} / {new}"]
            baseline += [f"{peak} / {old}"] if old < math.inf else []
    if proposed:
        most = 100 / (1 + headroom / 100)
        yield _share_metric("memory_used_percent", most, proposed, baseline)


def _memory(holder: Object) -> tuple[float, float]:
    """The request and the limit in MiB. One that is not set is no bound."""
    return request_of(holder, "memory") or math.inf, limit_of(holder, "memory") or math.inf
