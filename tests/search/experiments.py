"""Small experiments, and a loop that runs an optimiser against a function."""

from kubetrial.files.inference import with_meaning
from kubetrial.search import Observation
from kubetrial.spec import Experiment

LOSS = {"name": "loss", "minimize": True}
COST = {"name": "cost", "minimize": True}
LATENCY = {"name": "latency", "minimize": True}
BOUNDED_LATENCY = LATENCY | {"optimize": False, "max": 20}
POD = [
    {"name": "cpu", "min": 100, "max": 4000, "baseline": 2000},
    {"name": "memory", "min": 64, "max": 4096, "baseline": 2048},
    {"name": "replicas", "min": 1, "max": 8, "baseline": 4},
]
PRICE = "{{ values.replicas * (values.cpu * 0.02 + values.memory * 0.003) }}"


def experiment(parameters, metrics=(LOSS,), algorithm="auto", search=None, **spec):
    spec |= {
        "parameters": parameters,
        "metrics": [{"query": "0"} | metric for metric in metrics],
        "search": {"algorithm": algorithm} | (search or {}),
    }
    return with_meaning(Experiment.model_validate({"metadata": {"name": "test"}, "spec": spec}))


def floats(*names):
    return [{"name": name, "min": 0, "max": 1, "type": "float"} for name in names]


def order(lower, upper):
    return {"order": {"lowerParameter": lower, "upperParameter": upper}}


def total(bound, upper, **weights):
    terms = [{"name": name, "weight": weight} for name, weight in weights.items()]
    return {"sum": {"bound": bound, "isUpperBound": upper, "parameters": terms}}


def service(settings):
    """Within 20 ms, it costs at least 21.8: two replicas of 500 millicores and 300 MiB."""
    cpu, memory, replicas = settings["cpu"], settings["memory"], settings["replicas"]
    if memory < 300:
        return None
    return {
        "cost": replicas * (cpu * 0.02 + memory * 0.003),
        "latency": 4 + 3000 / cpu + 10 * (1000 / (cpu * replicas)) ** 2,
    }


def run(optimizer, measure, trials):
    observations = []
    for _ in range(trials):
        assignments = optimizer.ask()
        observations.append(Observation(assignments, measure(assignments)))
        optimizer.tell(assignments, observations[-1].values)
    return observations
