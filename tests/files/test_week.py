"""A file with a week: what its templates and its cost get from it, and its mistakes."""

import json
import math

import pytest

from kubetrial.errors import InputError
from kubetrial.experiments.request import Request
from kubetrial.files import read_experiment
from kubetrial.files.templates import exact_value, render_trial
from kubetrial.spec import Experiment
from kubetrial.trials.compatibility import refuse_if_invalidating
from tests.support.weeks import days, experiment_file

TRAFFIC = days(1)


def definition(document):
    return Request(read_experiment(json.dumps(document, indent=0)).experiment).definition


def hpa_of(experiment, **assignments):
    spec = render_trial(experiment, assignments, number=1, namespace="a").patches[0].data["spec"]
    target = spec["metrics"][0]["resource"]["target"]["averageUtilization"]
    return spec["minReplicas"], spec["maxReplicas"], target


@pytest.fixture(scope="module")
def experiment():
    return definition(experiment_file(TRAFFIC))


def test_the_baseline_keeps_todays_hpa_and_other_trials_get_their_plans(experiment):
    plan = experiment.spec.week.plans[-1]
    assert hpa_of(experiment, cpu=1000, peak_pods=4) == (3, 10, 50)
    assert hpa_of(experiment, cpu=250, peak_pods=8) == (
        2,
        40,
        math.ceil(plan.target_millicores / 2.5),
    )


def test_the_cost_is_that_of_the_weeks_mean_number_of_pods(experiment):
    week, cost = experiment.spec.week, experiment.spec.metrics[0]
    today = exact_value(experiment, cost, experiment.baseline)
    smaller = exact_value(experiment, cost, {"cpu": 250, "peak_pods": 8})
    assert today == pytest.approx(week.mean_pods_today * (17 + 0.75))
    assert smaller == pytest.approx(week.plans[-1].mean_pods * (4.25 + 0.75))


def test_stored_plans_are_kept_as_they_are(experiment):
    stored = experiment.to_object()
    stored["spec"]["week"]["plans"][-1]["minReplicas"] = 7
    restored = Request(Experiment.model_validate(stored)).definition
    assert hpa_of(restored, cpu=250, peak_pods=8)[0] == 7


def test_another_week_invalidates_the_results(experiment):
    with pytest.raises(InputError, match="a change to week"):
        refuse_if_invalidating(experiment, definition(experiment_file(days(1, high=900))))


PLAN = {"peakPods": 2, "minReplicas": 2, "maxReplicas": 9, "targetMillicores": 50, "meanPods": 2}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"traffic": [0, 0]}, "the traffic is 0 throughout"),
        ({"traffic": [5, -1]}, "traffic"),
        ({"stepSeconds": 20}, "stepSeconds"),
        ({"podsParameter": "peak_pod"}, "no numeric parameter `peak_pod`; did you mean"),
        ({"request": ["cpus"]}, "no numeric parameter `cpus`"),
        ({"request": [0]}, "must be above 0"),
        ({"plans": [PLAN], "meanPodsToday": 3}, "the plans must reach 8 pods"),
        ({"autoscaler": {"minReplicas": 3, "maxReplicas": 2, "targetUtilization": 50}}, "is below"),
    ],
)
def test_a_mistake_in_the_week_is_named(fields, message):
    document = experiment_file([1, 2])
    document["spec"]["week"] |= fields
    with pytest.raises(InputError, match=message):
        definition(document)
