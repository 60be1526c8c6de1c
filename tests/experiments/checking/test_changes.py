"""From `--set`, KRR and a VPA to the experiment that proves the change, with no cluster."""

import json
import random

import pytest

from kubetrial import load_experiment
from kubetrial.errors import InputError
from kubetrial.experiments.checking.change import ProposedChange, with_settings
from kubetrial.experiments.checking.experiment import PROPOSED, TODAY, experiment_for
from kubetrial.experiments.checking.sources import change_from
from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.evidence import Evidence
from kubetrial.files.templates import exact_value, render_trial
from kubetrial.search import Confirmation, Observation
from kubetrial.spec.objects import apply_patch
from kubetrial.spec.objects.fields import differences
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import UNOBSERVED
from tests.support import results as r
from tests.workloads.support import live, service, workload

BURSTABLE = {
    "requests": {"cpu": "500m", "memory": "512Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}
SIDECAR = {"name": "log-agent", "image": "a", "resources": {"requests": {"cpu": "100m"}}}
FOUND = Workload(workload(SIDECAR, resources=BURSTABLE), [service()])
UNCHANGED = ProposedChange(FOUND, FOUND.workload)


def sizes(change, index=-1):
    return change.workload["spec"]["template"]["spec"]["containers"][index]["resources"]


def experiment(change, production=UNOBSERVED, **options):
    options = WorkloadOptions(path="/", **options)
    evidence = Evidence.of(production, change.found, options)
    return experiment_for(
        change, compose(change.found, options, copy=True, evidence=evidence), options
    )


def patched(change, settings, *, in_trial=False):
    obj = change.found.workload
    for patch in render_trial(experiment(change), settings, number=1, namespace="shop").patches:
        if patch.data and (in_trial or not patch.trial_only):
            obj = apply_patch(obj, patch.type, patch.data)
    return obj


def read(tmp_path, document, encoding="utf-8"):
    (file := tmp_path / "advice.json").write_text(json.dumps(document, indent=2), encoding)
    return change_from(None, FOUND, str(file))


def scan(container="web", cpu=0.123, memory=300 * 2**20, **about):
    """As KRR's `Result.json` writes it: CPU has no limit, and memory's is its request."""

    def side(**values):
        return {name: {"value": value, "severity": "OK"} for name, value in values.items()}

    obj = {"cluster": None, "name": "web", "container": container, "pods": [], "hpa": None}
    return {
        "object": obj | {"namespace": "shop", "kind": "Deployment"} | about,
        "recommended": {
            "requests": side(cpu=cpu, memory=memory),
            "limits": side(cpu="?" if cpu == "?" else None, memory=memory),
            "info": {"cpu": None, "memory": None},
        },
        "severity": "OK",
    }


def vpa(*policies, **target):
    advice = [{"containerName": "web", "target": {"cpu": "25m", "memory": "262144k"}}]
    return {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {
            "targetRef": {"kind": "Deployment", "name": "web"} | target,
            "resourcePolicy": {"containerPolicies": policies},
        },
        "status": {"recommendation": {"containerRecommendations": advice}},
    }


def test_set_lowers_a_limit_in_its_ratio_if_asked_unless_the_limit_is_set_too():
    settings = ["memory_limit=300Mi", "cpu=0.2", "memory=256Mi", "log-agent_cpu=20m", "replicas=2"]

    change = with_settings(UNCHANGED, settings, None, lower_limits=True)

    assert sizes(change) == {
        "requests": {"cpu": "200m", "memory": "256Mi"},
        "limits": {"cpu": "400m", "memory": "300Mi"},
    }
    assert sizes(change, 0) == {"requests": {"cpu": "20m"}}
    drafted = experiment(change)
    costs = [exact_value(drafted, drafted.spec.metrics[0], each) for each in (TODAY, PROPOSED)]
    assert costs == pytest.approx([4 * (17 * 0.6 + 1.5), 2 * (17 * 0.22 + 0.75)])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cpu", "there is no value"),
        ("memroy=1Gi", "did you mean `memory`"),
        ("memory=256", "that is 256 bytes"),
        ("memory=256m", "bytes; write it as memory=256Mi"),
        ("cpu=0", "0 cores"),
        ("cpu=NaN", "no quantity"),
        ("replicas=0", "from 1 to"),
    ],
)
def test_a_mistaken_setting_says_how_to_write_it(setting, message):
    with pytest.raises(InputError, match=message):
        with_settings(UNCHANGED, [setting], None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_krr_gives_requests_and_limits_and_removes_what_it_leaves_unset(tmp_path, encoding):
    scans = [scan(cpu=1, namespace="other"), scan(), scan("log-agent", "?", "?"), scan("injected")]

    change = read(tmp_path, {"scans": scans, "score": 50}, encoding)

    assert sizes(change) == {
        "requests": {"cpu": "123m", "memory": "300Mi"},
        "limits": {"memory": "300Mi"},
    }
    assert sizes(change, 0) == SIDECAR["resources"]
    assert len(change.warnings) == 3
    assert not differences(patched(change, PROPOSED), change.workload)
    assert not differences(patched(change, PROPOSED, in_trial=True), change.workload)


@pytest.mark.slow
def test_krrs_result_for_a_whole_cluster_is_read(tmp_path):
    pods = [{"name": f"app-7d9c8b6f5d-{number:05}", "deleted": True} for number in range(60)]
    others = [scan(name=f"app-{number}", pods=pods) for number in range(1300)]

    change = read(tmp_path, {"scans": [*others, scan()]})

    assert (tmp_path / "advice.json").stat().st_size > 8 * 2**20
    assert sizes(change)["requests"] == {"cpu": "123m", "memory": "300Mi"}


def test_krrs_banner_in_its_result_is_explained(tmp_path):
    banner = "Running Robusta's KRR\nUsing strategy: Simple\nUsing formatter: json\n\n"
    (file := tmp_path / "krr.json").write_text(banner + json.dumps({"scans": [scan()]}, indent=2))

    with pytest.raises(InputError, match=r"--fileoutput krr\.json"):
        change_from(None, FOUND, str(file))


def test_a_vpas_target_follows_its_policy(tmp_path):
    only_cpu = {"controlledResources": ["cpu"], "controlledValues": "RequestsOnly"}

    whole = read(tmp_path, vpa())
    partial = read(tmp_path, vpa({"containerName": "*"} | only_cpu))

    assert sizes(whole) == {
        "requests": {"cpu": "25m", "memory": "250Mi"},
        "limits": {"cpu": "50m", "memory": "500Mi"},
    }
    assert sizes(partial) == BURSTABLE | {"requests": {"cpu": "25m", "memory": "512Mi"}}
    in_trial = patched(partial, PROPOSED, in_trial=True)
    assert sizes(ProposedChange(FOUND, in_trial))["limits"]["cpu"] == "1"
    assert not read(tmp_path, vpa({"containerName": "web", "mode": "Off"})).pairs


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"scans": [scan(name="api")]}, "KRR has not scanned Deployment shop/web"),
        ({"scans": [scan(), scan(cluster="b")]}, r"advice.json:\d+: .* is here twice"),
        ({"scans": [scan(cpu="lots")]}, r"advice.json:\d+: 'lots' is no amount"),
        ({"scans": [scan(cpu=[1])]}, "is no amount"),
        (vpa() | {"status": {}}, "has no recommendation"),
        (vpa(name="api"), "neither KRR's JSON nor a VPA for it"),
        ([1, "a"], "has no Deployment shop/web"),
    ],
)
def test_advice_that_does_not_fit_is_refused(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, document)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_patches_make_exactly_the_change_and_leave_today_alone(seed):
    pick = random.Random(seed)
    texts = ["{{ a }}", "{% endraw %}", "{#", "x{", "on", "010", "a\nb\\c", "'\"", "é😀", "}}"]

    def drawn():
        env = [{"name": name, "value": pick.choice(texts)} for name in pick.sample("ABCD", 2)]
        obj = workload(*[SIDECAR] * pick.randrange(2), env=env, args=pick.sample(texts, 2))
        volumes = [{"name": "v", pick.choice(["emptyDir", "downwardAPI"]): {}}]
        obj["spec"]["template"]["spec"] |= {"volumes": volumes} if pick.random() < 0.5 else {}
        return obj

    change = ProposedChange(Workload(drawn(), [service()]), drawn())

    made = patched(change, PROPOSED)
    assert not differences(made, change.workload)
    volumes = [o["spec"]["template"]["spec"].get("volumes", []) for o in (made, change.workload)]
    assert volumes[0] == volumes[1]
    assert patched(change, TODAY, in_trial=True) == change.found.workload


def test_only_lowered_memory_is_bounded_and_the_live_peak_counts():
    def bound(setting):
        metrics = experiment(with_settings(UNCHANGED, [setting], None), live(mib=333)).spec.metrics
        return next((each for each in metrics if each.name == "memory_used_percent"), None)

    assert bound("cpu=100m") is bound("memory=1Gi") is None
    assert bound("memory=256Mi").max == 87
    assert "333 / 256" in bound("memory=256Mi").query
    assert "333 / 600" in bound("memory_limit=600Mi").query


@pytest.mark.parametrize(
    ("cpu", "verdict", "runs"), [(300, "proven gain", 5), (900, "no proven gain", 5), (100, "", 1)]
)
def test_a_given_candidate_is_proven_or_rejected_but_never_replaced(cpu, verdict, runs):
    given = r.sizing(search={"candidate": {"cpu": cpu}})

    def observed(number, assignments):
        return Observation(assignments, r.measured(given, number, assignments).measured)

    proof, confirmed = Confirmation(given, [observed(0, r.BASELINE)], 3), []
    while settings := proof.next(confirmed, []):
        confirmed.append(observed(len(confirmed) + 1, settings))

    best = proof.recommendation(confirmed)
    assert [run.assignments["cpu"] for run in confirmed] == [cpu, 800, cpu, 800, cpu][:runs]
    if verdict:
        assert (best.assignments["cpu"], best.verdict, best.confidence) == (cpu, verdict, 0.95)
    else:
        assert best is None
        assert "broke the bound on latency in 1 of 1 runs" in proof.objection(confirmed)


@pytest.mark.parametrize(
    ("candidate", "message"),
    [({"cpu": 800}, "one that differs"), ({"cpu": 5}, "from 50 to 1000"), ({"cpus": 90}, "`cpu`")],
)
def test_a_files_candidate_is_checked(candidate, message):
    document = r.sizing().to_object() | {"apiVersion": "kubetrial.dev/v1", "kind": "Experiment"}
    document.pop("directory", None)
    document["spec"]["search"] = {"candidate": candidate}

    with pytest.raises(InputError, match=message):
        load_experiment(document)
