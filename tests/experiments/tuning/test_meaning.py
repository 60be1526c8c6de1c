"""What `tune` knows of its parameters and its cost reaches the search and the report as fields."""

import pytest

from kubetrial import InputError, load_experiment
from kubetrial.files import read_experiment
from kubetrial.report import Findings
from kubetrial.search import Estimate, Recommendation
from kubetrial.search.space import SearchSpace
from kubetrial.spec.cost import Cost, ReservedPods
from kubetrial.spec.usage import ContainerUsage, PodCount, TrialUsage
from kubetrial.store import Database, Experiments
from tests.support import manifests as m
from tests.support import results
from tests.workloads.support import Drafted, workload


def sidecar(name, *command):
    sizes = {"cpu": "100m", "memory": "256Mi"}
    resources = {"requests": sizes, "limits": sizes}
    return {"name": name, "image": "app", "command": list(command), "resources": resources}


def resources_of(experiment):
    """The search's view of the parameters, by name."""
    space = SearchSpace(experiment)
    names = [axis.parameter.name for axis in space.axes]
    shares = {names[heap]: names[memory] for heap, memory in space.resources.share_of.items()}
    return shares, [names[index] for index in space.resources.replicas]


def without_roles(experiment):
    """The experiment as a person would have written it."""
    document = experiment.to_object()
    for parameter in document["spec"]["parameters"]:
        for field in ("role", "containers", "replicasParameter", "memoryParameter", "unit"):
            parameter.pop(field, None)
    return load_experiment(document)


@pytest.mark.parametrize("read", [lambda experiment: experiment, without_roles])
def test_a_jvm_sidecars_heap_is_a_share_of_its_own_memory(read):
    obj = workload(sidecar("indexer", "java", "-Xmx128m", "-jar", "a.jar"))
    drafted = Drafted(obj, options={"lower_limits": True})

    shares, _ = resources_of(read(drafted.experiment))

    assert shares == {"indexer_heap_percent": "indexer_memory"}


@pytest.mark.parametrize("read", [lambda experiment: experiment, without_roles])
def test_the_workers_of_a_container_named_read_replica_are_no_replicas(read):
    obj = workload(sidecar("read-replica", "gunicorn", "--workers=4", "app"))
    drafted = Drafted(obj, options={"lower_limits": True})

    _, replicas = resources_of(read(drafted.experiment))

    assert "read_replica_workers" in drafted.parameters
    assert replicas == ["replicas"]


def test_inference_finds_what_tune_states():
    experiment = Drafted(workload(sidecar("proxy", "envoy"))).experiment

    assert without_roles(experiment).spec.parameters == experiment.spec.parameters


@pytest.mark.parametrize("typed", [True, False])
def test_a_cost_that_is_renamed_to_price_is_still_a_cost_for_the_search_and_the_report(typed):
    document = Drafted().experiment.to_object()
    written = {"minimize": True, "query": "{{ values.cpu * 0.017 }}"}
    cost = document["spec"]["metrics"][0] if typed else written
    document["spec"]["metrics"][0] = cost | {"name": "price"}
    experiment = load_experiment(document)
    results.store(experiment, [])
    (record,) = Experiments(Database()).matching()

    def priced(mean):
        return {"price": Estimate(mean=mean, low=None, high=None, runs=3)}

    best = Recommendation(
        assignments=experiment.baseline | {"cpu": 100},
        values=priced(4),
        baseline=priced(10),
        confirmed=True,
        verdict="proven gain",
        summary="",
    )

    assert experiment.spec.metrics[0].is_cost
    saving = Findings(record, [], best).verdict.saving
    assert saving == ("Saves 6.00 USD a month" if typed else "Saves 6.00 a month")


def test_autoscaled_pods_count_as_no_fewer_than_their_cpu_calls_for():
    pods = ReservedPods(cpu=(("cpu",),), autoscaled="web", target_utilization=50)
    web = {"workload": "web", "kind": "Deployment"}

    def cost(millicores_used):
        used = ContainerUsage(**web, container="web", cpu_millicores=millicores_used)
        counted = PodCount(**web, mean=2, min=2, max=2, pod_seconds=60)
        return Cost(pods=(pods,)).of({"cpu": 1000}, TrialUsage((used,), (counted,)), 30)

    assert (cost(100), cost(750)) == (2 * 17, 3 * 17)
    assert Cost(pods=(pods,)).of({"cpu": 1000}, TrialUsage(), 30) is None


@pytest.mark.parametrize(
    ("parameter", "metric", "message"),
    [
        ({"role": "heap"}, {}, "`role: heap` and `memoryParameter` go together"),
        ({"role": "cpu", "replicasParameter": "pods"}, {}, "there is no parameter `pods`"),
        ({"containers": [{"container": "web"}]}, {}, "add `role: cpu` or `role: memory`"),
        ({}, {"cost": {"pods": [{"cpu": [["sise"]]}]}}, "no numeric parameter `sise`"),
        ({}, {"query": "1"}, "remove `query`"),
    ],
)
def test_a_mistake_in_a_role_or_a_cost_is_named(parameter, metric, message):
    cost = {"name": "cost", "type": "cost", "cost": {"pods": [{"cpu": [["size"]]}]}}
    parameters = [{"name": "size", "min": 1, "max": 9} | parameter]

    with pytest.raises(InputError, match=message):
        read_experiment(m.experiment(None, parameters=parameters, metrics=[cost | metric]))
