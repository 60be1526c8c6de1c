"""Experiments put straight into the store, with made-up trials, for tests of what reads them."""

import random
from datetime import UTC, datetime, timedelta

from kubetrial import load_experiment
from kubetrial.experiments.study import Study
from kubetrial.store import (
    Condition,
    Database,
    Experiments,
    Identity,
    RunLock,
    RunSettings,
    TrialRecord,
    Trials,
    TrialValue,
)
from tests.support import manifests as m

BASELINE = {"cpu": 800, "memory": 512, "mode": "a"}
COST = {"name": "cost", "minimize": True, "query": "{{ values.cpu / 50 + values.memory / 256 }}"}
LATENCY = {"name": "latency", "minimize": True, "type": "log", "query": r"latency=(\S+)"}
THROUGHPUT = {"name": "throughput", "type": "log", "query": r"throughput=(\S+)"}
_START = datetime(2026, 1, 1, tzinfo=UTC)


def sizing(modes=("a", "b"), **spec):
    """Latency depends on CPU alone, and must stay within 100."""
    defaults = {
        "budget": 30,
        "search": {},
        "parameters": [
            {"name": "cpu", "min": 50, "max": 1000, "baseline": 800},
            {"name": "memory", "min": 64, "max": 1024, "baseline": 512},
            {"name": "mode", "values": list(modes), "baseline": "a"},
        ],
        "metrics": [COST, LATENCY | {"optimize": False, "max": 100}],
        "patches": [m.container_patch(resources={"requests": {"cpu": "{{ values.cpu }}m"}})],
    }
    return load_experiment(m.experiment("shop", **defaults | spec))


def trial(number, assignments, values=None, role="search", **fields):
    """It takes 1 s to set up, 4 to roll out, 10 under load, 2 to measure and 3 to tear down."""

    def at(seconds):
        return _START + timedelta(seconds=20 * number + seconds)

    ends = {"SetupCreated": 1, "Stable": 5, "Failed" if "reason" in fields else "Complete": 17}
    conditions = [
        Condition(type=name, status="True", last_probe_time=at(s), last_transition_time=at(s))
        for name, s in ends.items()
    ]
    failure = {"phase": "Failed", "fault": "configuration"}
    return TrialRecord(
        number=number,
        role=role,
        assignments=assignments,
        values=[TrialValue(name=name, value=value) for name, value in (values or {}).items()],
        conditions=conditions,
        started_at=at(0),
        completion_time=at(15),
        finished_at=at(20),
        **(failure if "reason" in fields else {"phase": "Completed"}) | fields,
    )


def measured(experiment, number, assignments, role="search"):
    cpu, noise = assignments["cpu"], random.Random(number).uniform(0.97, 1.03)
    known = {
        "cost": cpu / 50 + assignments["memory"] / 256,
        "latency": noise * 15000 / cpu,
        "throughput": noise * cpu * assignments["memory"] ** 0.5,
    }
    values = {metric.name: known[metric.name] for metric in experiment.spec.metrics}
    within = all(each.within_bounds(values[each.name]) for each in experiment.spec.metrics)
    failure = {} if within else {"reason": "MetricBound", "message": "latency is above its max"}
    return trial(number, assignments, values, role, **failure)


def searched(experiment, count):
    """The baseline, and then settings at random."""
    pick, modes = random.Random(0), experiment.spec.parameters[2].values
    found = [measured(experiment, 1, BASELINE, "baseline")]
    for number in range(2, count + 1):
        cpu, memory = round(50 * 20 ** pick.random()), pick.randint(64, 1024)
        assignments = {"cpu": cpu, "memory": memory, "mode": pick.choice(modes)}
        found.append(measured(experiment, number, assignments))
    return found[:count]


def store(experiment, trials, *, conclude=False, cluster="https://127.0.0.1:6443"):
    """As a run that died leaves it or, to `conclude`, as one that confirmed its winner does."""
    database, trials = Database(), list(trials)
    identity = Identity(cluster, experiment.metadata.namespace, experiment.name)
    lock = RunLock(database, identity.subject, experiment.name)
    record = Experiments(database).add_round(lock, identity, experiment, RunSettings())
    if conclude:
        study = Study(record, trials, ())
        while again := study.suggest(elapsed=0) or study.confirm():
            trials.append(measured(experiment, again.number, again.assignments, again.role))
            study.tell(trials[-1])
        best = study.recommendation()
        conclusion = best and best.model_dump(mode="json")
        Experiments(database).report(lock, record.id, phase="Completed", recommendation=conclusion)
    for each in trials:
        Trials(database, record.id).save(lock, each)
    lock.release()
    return trials
