"""Resource hints from our own past trials, for the `historical_resource` scheduler."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from kubetrial.experiments.request import cluster_of, find
from kubetrial.files.templates import TemplateError, render_placement, render_trial
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, dig, parse_quantity
from kubetrial.spec.scheduling import amount_of
from kubetrial.store import Database, Experiments, TrialRecord, Trials

_UNITS = {"cpu_count": ("cpu", 1), "memory_kb": ("memory", 1024)}


def hints(
    names: Sequence[str], *, namespace: str | None, context: str | None, local: bool
) -> list[Object]:
    """The most that a trial with values needed: for each experiment, and for each of its roles."""
    database = Database()
    if names:
        records = [
            find(database, n, namespace=namespace, context=context, local=local) for n in names
        ]
    else:
        rounds = Experiments(database).matching(
            namespace=namespace, cluster=cluster_of(context, local)
        )
        records = list({record.identity: record for record in rounds}.values())
    peaks: dict[tuple[str, str], dict[str, int]] = {}
    for record in records:
        for trial in (t for t in Trials(database, record.id).all() if t.values):
            for name, amount in _needs(record.definition, trial):
                for role in ("", trial.role) if amount else ():
                    peak = peaks.setdefault((record.name, role), {})
                    peak[name] = max(amount, peak.get(name, 0))
    return [
        {"target_id": name, **({"action_mnemonic": role} if role else {}), **peak}
        for (name, role), peak in sorted(peaks.items())
    ]


def _needs(experiment: Experiment, trial: TrialRecord) -> Iterator[tuple[str, int]]:
    """What its Job and its patches requested in all, and what it asked of its worker."""
    with suppress(TemplateError):  # the ranges have been narrowed since
        assignments, number = trial.assignments, trial.number
        rendered = render_trial(experiment, assignments, number=number, namespace=trial.namespace)
        patched = [p.data for p in rendered.patches if isinstance(p.data, dict) and not p.for_job]
        properties, _ = render_placement(experiment, assignments, number=number)
        for name, (resource, unit) in _UNITS.items():
            yield name, math.ceil(_requested([rendered.job, *patched], resource) / unit)
            yield name, amount_of(properties.get(name, "")) or 0


def _requested(workloads: Iterable[Object], resource: str) -> float:
    """A container with only a limit requests that much."""
    total = Decimal()
    for spec in (dig(workload, "spec", default={}) for workload in workloads):
        pods = spec.get("replicas", spec.get("parallelism")) or 1
        for container in dig(spec, "template", "spec", "containers", default=()):
            given = (dig(container, "resources", kind, resource) for kind in ("requests", "limits"))
            total += pods * parse_quantity(next(filter(None, given), 0))
    return float(total)
