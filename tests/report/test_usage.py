"""From measured usage to the search, the verdict and the report."""

import json

import pytest

from kubetrial import load_experiment
from kubetrial.experiments.study import Study
from kubetrial.report import Findings, observation_of
from kubetrial.report.page import as_html
from kubetrial.search import ResourceUsage
from kubetrial.search.doubts import unless_in_doubt
from kubetrial.spec.experiment import Scope
from kubetrial.spec.trial import LoadSummary
from kubetrial.spec.usage import ContainerUsage, PodCount
from kubetrial.store import Database, Experiments
from tests.support import manifests as m
from tests.support import results

WEB = {"workload": "web", "kind": "Deployment"}
APP = ContainerUsage(
    **WEB, container="web", cpu_millicores=40, peak_memory_mib=64, cpu_request_millicores=500
)
PROXY = ContainerUsage(**WEB, container="proxy", cpu_millicores=10, peak_memory_mib=8)
A, B = "{{ values.a }}", "{{ values.b }}"


def usage(*patches, containers=(APP, PROXY), trial=None, metrics=(results.COST,), **fields):
    parameters = [{"name": n, "min": 1, "max": 1000, "baseline": 500} for n in ("a", "b", "cpu")]
    metrics = [metric | {"query": metric["query"].replace(".memory", ".b")} for metric in metrics]
    experiment = load_experiment(
        m.experiment(
            "shop", parameters=parameters, patches=patches, metrics=metrics, trial=trial, search={}
        )
    )
    record = results.trial(1, experiment.baseline, usage=containers, **fields)
    return observation_of(record, experiment).usage


def sets(**resources):
    return m.container_patch(resources=resources)


def used(found):
    return {name: (each.resource, round(each.used, 4)) for name, each in found.items()}


def test_a_parameter_is_known_by_what_it_sets_and_not_by_its_name():
    found = usage(sets(requests={"cpu": f"{A}m", "memory": f"{B}Mi"}))

    assert used(found) == {"a": ("cpu", 40), "b": ("memory", 64)}


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"requests": {"cpu": A}}, ("cpu", 0.04)),
        ({"limits": {"memory": f"{A}Gi"}}, ("memory", 0.0625)),
        ({"requests": {"memory": "{{ values.a + 24 }}Mi"}}, ("memory", 40)),
        ({"requests": {"cpu": f"{A}m"}, "limits": {"cpu": "{{ values.a * 4 }}m"}}, ("cpu", 40)),
        ({"requests": {"cpu": "{{ values.a + values.b }}m"}}, None),
        ({"requests": {"cpu": f"{A}m", "memory": f"{A}Mi"}}, None),
    ],
    ids=["cores", "GiB", "offset", "limit follows", "shared", "both"],
)
def test_usage_is_in_the_parameters_own_unit(resources, expected):
    assert used(usage(sets(**resources))).get("a") == expected


def test_json_patches_pod_level_resources_and_helm_values_are_followed():
    target = {"targetRef": {"kind": "Deployment", "name": "web"}}
    path = "/spec/template/spec/containers/1/resources/limits/memory"
    by_index = target | {
        "type": "json",
        "patch": json.dumps([{"op": "add", "path": path, "value": f"{A}Mi"}]),
    }
    pod = {"spec": {"template": {"spec": {"resources": {"requests": {"memory": f"{B}Mi"}}}}}}
    value = {"name": "app.resources.requests.cpu", "value": "{{ values.cpu }}m"}
    chart = {"name": "app", "helmChart": "oci://example.test/app", "helmValues": [value]}

    found = usage(
        by_index, target | {"patch": json.dumps(pod, indent=1)}, trial={"setupTasks": [chart]}
    )

    assert used(found) == {"a": ("memory", 8), "b": ("memory", 72), "cpu": ("cpu", 40)}


def test_throttling_a_kill_and_a_slow_start_each_say_what_was_short():
    patch = sets(limits={"cpu": f"{A}m", "memory": f"{B}Mi"})
    startup = {"name": "start", "query": "{{ startup_seconds }}", "max": 5, "optimize": False}

    def short(changes, **options):
        found = usage(patch, containers=[APP.model_copy(update=changes)], **options)
        return [each.resource for each in found.values() if each.short]

    assert short({"throttled_share": 0.05}) == []
    assert short({"throttled_share": 0.5}) == ["cpu"]
    assert short({"oom_killed": True}) == ["memory"]
    slow = {"reason": "MetricBound", "broken_metric": "start"}
    assert short({}, metrics=(results.COST, startup), **slow) == ["cpu"]


def test_an_unmeasured_container_tells_only_of_its_kill():
    killed = ContainerUsage(**WEB, container="web", oom_killed=True)

    found = usage(sets(limits={"cpu": f"{A}m", "memory": f"{B}Mi"}), containers=[killed])

    assert found == {"b": ResourceUsage("memory", 500, short=True)}


def test_of_a_job_only_memory_guides_the_search():
    patch = sets(limits={"cpu": f"{A}m", "memory": f"{B}Mi"})
    patch["targetRef"] = {"apiVersion": "batch/v1", "kind": "Job"}
    measured = APP.model_copy(update={"workload": "job", "kind": "Job"})
    trial = {"jobTemplate": m.job("true", {"name": "web", "image": m.BUSYBOX})}

    assert used(usage(patch, containers=[measured], trial=trial)) == {"b": ("memory", 64)}
    assert usage(patch, containers=[APP], trial=trial) == {}, "the load is not the application"


def test_a_job_too_short_to_sample_is_taken_to_need_a_request_that_is_below_its_limit():
    patch = sets(requests={"cpu": f"{A}m"})
    patch["targetRef"] = {"apiVersion": "batch/v1", "kind": "Job"}
    short = {"workload": "job", "kind": "Job", "cpu_millicores": None, "cpu_limit_millicores": 900}
    trial = {"jobTemplate": m.job("true", {"name": "web", "image": m.BUSYBOX})}

    found = usage(patch, containers=[APP.model_copy(update=short)], trial=trial)

    assert used(found) == {"a": ("cpu", 500)}


def studied(growth):
    """A whole run on a service that uses 150 millicores and 100 MiB."""
    amounts = {"cpu": "{{ values.cpu }}m", "memory": "{{ values.memory }}Mi"}
    experiment = results.sizing(modes=("a",), budget=8, patches=[sets(requests=amounts)])
    results.store(experiment, [])
    (record,) = Experiments(Database()).matching(name=experiment.name)
    study, trials = Study(record, [], ()), []
    while asked := study.suggest(elapsed=0) or study.confirm():
        container = ContainerUsage(
            **WEB,
            container="web",
            cpu_millicores=min(150, asked.assignments["cpu"]),
            peak_memory_mib=100,
            memory_growth_mib_per_minute=growth,
            cpu_request_millicores=asked.assignments["cpu"],
            memory_request_mib=asked.assignments["memory"],
        )
        count = PodCount(**WEB, mean=2.5, min=2, max=4, pod_seconds=25)
        trial = results.measured(experiment, asked.number, asked.assignments, asked.role)
        trials.append(trial.but(usage=(container,), pod_counts=(count,), startup_seconds=3))
        study.tell(trials[-1])
    return trials, Findings(record, trials, study.recommendation())


def test_the_search_jumps_to_what_was_used_and_the_report_shows_it():
    trials, findings = studied(growth=0)

    assert 115 <= trials[1].assignments["memory"] < 200
    assert findings.recommendation.verdict == "proven gain"
    answer = findings.verdict
    assert ["cpu", "800 millicores"] in [row[:2] for row in answer.comparison]
    assert {row[0]: row[1] for row in answer.usage[1:]} == {
        "web/web CPU": "150m of 800m",
        "web/web peak memory": "100Mi of 512Mi",
        "web pods": "2.5 on average, from 2 to 4",
        "start-up": "3.0 s",
    }
    assert "web/web memory requested (MiB)" in as_html(findings)


def test_a_winner_whose_memory_still_climbs_is_unproven():
    best = studied(growth=12)[1].recommendation

    assert (best.verdict, best.confidence) == ("no proven gain", None)
    assert "web/web was still climbing by 12.0 MiB a minute" in best.summary


def test_less_memory_is_unproven_where_tune_could_not_measure_its_use():
    trials, findings = studied(growth=0)
    written, best = findings.experiment, findings.recommendation
    drafted = written.with_spec(scope=Scope(digest="0"))
    measured = [observation_of(trial) for trial in trials]
    unmeasured = [observation_of(trial.but(usage=None)) for trial in trials]

    assert unless_in_doubt(drafted, best, measured) == best
    assert unless_in_doubt(written, best, unmeasured) == best
    assert unless_in_doubt(drafted, best, unmeasured).verdict == "no proven gain"


@pytest.mark.parametrize(
    ("received", "cpu", "is_proven"),
    [(5000, 3, True), (None, 150, True), (None, 3, False), (None, None, False)],
    ids=["counted", "busy", "idle", "unmeasured"],
)
def test_a_proof_needs_a_sign_that_the_load_reached_the_pods(received, cpu, is_proven):
    trials, findings = studied(growth=0)
    loaded = findings.experiment.with_trial(load=LoadSummary(description="a load"))
    used = APP.model_copy(update={"received_bytes": received, "cpu_millicores": cpu})
    runs = [observation_of(trial.but(usage=(used,))) for trial in trials]

    best = unless_in_doubt(loaded, findings.recommendation, runs)

    assert (best.confidence is not None) == is_proven
    assert ("Nothing shows that the load reached the pods" in best.summary) != is_proven


def test_a_doubt_in_the_scope_leaves_any_result_unproven():
    trials, findings = studied(growth=0)
    doubtful = findings.experiment.with_spec(scope=Scope(doubts=("The load is too light.",)))

    best = unless_in_doubt(doubtful, findings.recommendation, list(map(observation_of, trials)))

    assert (best.confidence, best.summary) == (None, "Unproven. The load is too light.")
