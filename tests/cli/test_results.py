"""The commands that read results."""

import json
import subprocess

import pytest
import yaml

from kubetrial.report import Findings
from kubetrial.search import Estimate, Recommendation
from kubetrial.store import Database, Experiments, RunLock
from tests.conftest import ROOT
from tests.support import manifests as m
from tests.support import results as r
from tests.support.runs import run

SMALL = r.BASELINE | {"cpu": 300}
CHART = {
    "name": "site",
    "helmChart": "repository/site",
    "helmValues": [{"name": "resources.cpu", "value": "{{ values.cpu }}m"}],
}


def stored(conclude=False, **spec):
    experiment = r.sizing(budget=3, **spec)
    crash = r.trial(3, SMALL | {"memory": 64}, reason="OOMKilled", logs="one\n\x1b[2Jtwo")
    trials = [*r.searched(experiment, 1), r.measured(experiment, 2, SMALL), crash]
    r.store(experiment, trials, conclude=conclude)


def test_a_confirmed_result_is_listed_reported_and_promoted_without_warnings(call, tmp_path):
    stored(conclude=True)

    listed = call("list").out.splitlines()[1].split()
    found = json.loads(call("report", "tune", "--json").out)
    call("report", "tune", "-o", tmp_path / "pull.md")
    promoted = call("promote", "tune")

    assert listed == [
        "tune",
        "shop",
        "Completed",
        "3/3",
        "1",
        "proven",
        "gain",
        "-",
        "10.00",
        *"---",
    ]
    assert json.loads(call("list", "--json").out)[0].items() >= found.items()
    assert (found["monthlySaving"]["mean"], found["failures"]) == (10, {"OOMKilled": 1})
    assert found["seconds"] == {
        "setup": 8,
        "rollout": 32,
        "load": 80,
        "metrics": 16,
        "teardown": 24,
    }
    assert "| cpu | 800 millicores | 300 millicores |" in (tmp_path / "pull.md").read_text()
    assert promoted.err == ""
    (container,) = yaml.safe_load(promoted.out)["spec"]["template"]["spec"]["containers"]
    assert container == {"name": "web", "resources": {"requests": {"cpu": "300m"}}}
    assert "trial 1 is unconfirmed" in call("promote", "tune", "--trial", 1).err


def test_the_list_says_when_a_run_gave_up_for_want_of_room(call):
    full = r.trial(1, r.BASELINE, role="baseline", reason="ClusterFull", fault="infrastructure")
    r.store(r.sizing(), [full])
    experiments = Experiments(Database())
    (record,) = experiments.matching()
    lock = RunLock(Database(), record.identity.subject, record.name)
    experiments.report(lock, record.id, phase="Failed")
    lock.release()

    assert "cluster busy" in call("list").out


def test_mid_run_the_best_so_far_is_promoted_only_by_its_number(call):
    stored()

    refused = call("promote", "tune", code=2)
    said = call("promote", "tune", "--json", "--trial=2")

    assert "no proven result" in refused.err
    assert "pass --trial 2" in refused.err
    assert json.loads(said.out).items() >= {"assignments": SMALL, "confirmed": False}.items()
    assert "unconfirmed" in said.err
    assert "has not finished" in said.err


def test_intervals_carry_over_to_the_saving_and_are_held_to_the_bounds():
    r.store(r.sizing(), [])
    (record,) = Experiments(Database()).matching()
    best = Recommendation(
        assignments=SMALL,
        values={
            "cost": Estimate(mean=10, low=7, high=13, runs=3),
            "latency": Estimate(mean=95, low=88, high=102, runs=3),
        },
        baseline={"cost": Estimate(mean=30, low=26, high=34, runs=3)},
        confirmed=True,
        verdict="proven gain",
        summary="",
    )

    assert Findings(record, [], best).saving == Estimate(mean=20, low=15, high=25, runs=3)
    assert Findings(record, [], best).close_calls == ["latency"]


def test_a_chart_is_promoted_as_values(call):
    stored(conclude=True, patches=[], trial={"setupTasks": [CHART]})

    assert yaml.safe_load(call("promote", "tune").out) == {"resources": {"cpu": "300m"}}
    assert "helm upgrade" in call("promote", "tune", "--apply", code=2).err


def test_secrets_and_the_trials_own_job_are_not_promoted(call):
    secret = {"targetRef": {"kind": "Secret", "name": "s"}, "patch": "stringData: {a: hunter22}"}
    job = {"targetRef": {"kind": "Job"}, "patch": "spec: {parallelism: 2}"}
    stored(conclude=True, patches=[secret, job, m.container_patch(image="web:{{ values.cpu }}")])

    said = call("promote", "tune")

    assert [each["kind"] for each in yaml.safe_load_all(said.out)] == ["Deployment"]
    assert "only --apply" in said.err
    assert "hunter22" not in said.out + call("promote", "tune", "--json").out


def test_a_trial_is_shown_with_its_logs_as_plain_text(call):
    stored()

    shown = call("trial", "tune", 3).out

    assert "Reason: OOMKilled (the configuration's fault)\n" in shown
    assert shown.endswith("Logs:\n  one\n  two\n")
    assert (
        json.loads(call("trial", "tune", 3, "--json").out)
        == json.loads(call("trials", "tune", "--json").out)[2]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trial tune 9", "its trials are 1 to 3"),
        ("report tun", "it has shop/tune"),
        ("report tune -o absent/report.md", "cannot write absent/report.md"),
        ("promote tune --trial 3", "Failed: OOMKilled"),
        ("promote tune --trial 2 --format helm", "sets no Helm values"),
        ("promote tune --yes", "go with --apply"),
        ("promote tune --apply --json", "only one of"),
        ("init deployment/web --rate 0", "--rate must be above 0"),
        ("init deployment/web --path health", "must start with /"),
    ],
)
def test_bad_input_is_named(call, arguments, message):
    stored()

    assert message in call(*arguments.split(), code=2).err


def test_bash_completes_commands(call):
    script = call("completion", "bash").out
    script += 'COMP_WORDS=(kubetrial prom); COMP_CWORD=1; $(complete -p kubetrial | cut -d" " -f3)'

    done = subprocess.run(["bash", "-c", f"{script}; echo $COMPREPLY"], capture_output=True)

    assert done.stdout.split() == [b"promote"]


def test_the_local_example_runs_and_is_promoted_as_settings(call):
    (baseline,) = run(ROOT / "examples/local/experiment.yaml", local=True, budget=1).trials

    assert baseline.measured["ratio"] > 2
    assert yaml.safe_load(call("promote", "compress", "--trial=1").out) == baseline.assignments


def test_an_earlier_round_can_still_be_promoted(call):
    stored(conclude=True)
    r.store(r.sizing(), [])

    assert "no recommendation" in call("promote", "tune", code=1).err
    assert "cpu: 300m" in call("promote", "tune", "--round", 1).out
