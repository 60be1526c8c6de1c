"""The experiment that is drafted for a replay, and what its likeness does to the answer."""

import json

import pytest

from kubetrial.experiments.tuning.draft import compose
from kubetrial.loads.replay.planner import plan_replay
from kubetrial.loads.replay.source import Replay, is_much_like
from kubetrial.search import Observation, Recommendation
from kubetrial.search.doubts import unless_in_doubt
from kubetrial.spec.load_report import LoadReport, Route
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from tests.loads.replay.logs import Hit, shop, traffic_of
from tests.workloads.support import service, workload


def drafted(hits, **options):
    replay = Replay(plan_replay(traffic_of(hits), seconds=options.get("duration")))
    found = Workload(workload(), [service()])
    return compose(found, WorkloadOptions(**options), copy=True, replay=replay)


def test_the_job_has_the_options_and_only_secrets_have_the_urls():
    hits = [*shop(30), Hit(target="/reset?token=hunter2")]

    draft = drafted(hits, duration=7, headroom=50, header=("Authorization: secret:login/token",))

    experiment = draft.experiment()
    pod = experiment.trial.job_template["spec"]["template"]["spec"]
    variables = {entry["name"]: entry.get("value") for entry in pod["containers"][0]["env"]}
    assert (variables["LOAD_SECONDS"], variables["LOAD_PERCENT"]) == ("7", "150")
    assert variables["HEADER_1"] == "Authorization: $(HEADER_1_SECRET_0)"
    (secret,) = [each for each in experiment.resources if each["kind"] == "Secret"]
    assert secret["metadata"]["name"] in json.dumps(pod["volumes"])
    assert "hunter2" not in draft.text


def test_a_log_of_mostly_writes_that_cannot_be_sent_is_warned_of_before_the_run():
    warnings = " ".join(drafted([*shop(10), *[Hit(method="PUT", target="/cart")] * 50]).warnings)

    assert "misses PUT /cart, POST /orders: writes are sent only to a closed sandbox" in warnings
    assert "no answer will be proven" in warnings


@pytest.mark.parametrize(("refused", "verdict"), [(0, "proven gain"), (20, "no proven gain")])
def test_an_answer_is_unproven_if_the_baseline_refused_too_much_of_the_replay(refused, verdict):
    experiment = drafted(list(shop(30))).experiment()
    routes = {
        "GET /products/{id}": Route(requests=70),
        "GET /search": Route(requests=20, failed=refused),
    }
    baseline = Observation(experiment.baseline, {"cost": 2}, load=LoadReport(routes=routes))
    best = Recommendation.model_construct(
        assignments=experiment.baseline | {"cpu": 100},
        verdict="proven gain",
        confidence=0.95,
        summary="Proven.",
    )

    judged = unless_in_doubt(experiment, best, [baseline])

    assert judged.verdict == verdict
    assert ("misses GET /search" in judged.summary) == bool(refused)


def test_only_another_rate_or_a_new_route_makes_a_log_unlike_an_earlier_one():
    earlier, later, busier, with_export = (
        plan_replay(traffic_of(hits))
        for hits in (shop(40), shop(80, seed=1), shop(40, 15), [*shop(40), Hit(target="/export")])
    )

    alike = [is_much_like(plan, earlier) for plan in (later, busier, with_export)]

    assert alike == [True, False, False]
