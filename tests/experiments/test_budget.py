"""A budget that was given in place of the file's, when the round is taken up again."""

import pytest

from kubetrial.errors import Stopped
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request
from tests.support import manifests as m
from tests.support.runs import Runner, run


def source(budget):
    return m.local_experiment(sizes=(1, 2, 3, 4, 5), budget=budget)


def stopped(budget, given):
    runner = Runner(source(budget), local=True, budget=given)
    runner.hooks["run"] = lambda trial: trial.number == 2 and runner.run.stop.set("cancelled")
    with pytest.raises(Stopped):
        runner.go()
    return runner.run.record


@pytest.mark.parametrize(("declared", "given"), [(1, 3), (4, 2)])
def test_a_stopped_round_goes_on_to_the_budget_that_it_was_given(declared, given):
    stopped(declared, given)

    assert len(run(source(declared), local=True).trials) == given


def test_editing_the_files_budget_or_giving_another_replaces_it():
    stopped(1, 4)

    assert Runner(source(2), local=True).plan.experiment.budget == 2
    assert Runner(source(1), local=True, budget=3).plan.experiment.budget == 3
    assert Runner(source(1), local=True, new=True).plan.experiment.budget == 1


def test_resume_remembers_both_budgets():
    plan = RunPlan(Request.to_resume(stopped(1, 4)))

    assert (plan.experiment.budget, plan.settings.file_budget) == (4, 1)


def test_a_finished_first_look_goes_on_to_the_files_budget():
    run(source(3), local=True, budget=1)

    assert len(run(source(3), local=True).trials) == 3
