"""Trials whose assignments the user gives."""

import pytest

from kubetrial import InputError
from tests.experiments.test_runs import ranged
from tests.support import manifests as m
from tests.support.runs import Runner, run


def test_they_join_a_finished_round_and_leave_its_recommendation():
    before = run(ranged(), local=True, budget=2, confirm=1).run.result()

    after = run(ranged(), local=True, confirm=3, assignments=[{"size": "7"}, {"size": 1000}])

    added = after.trials[len(before.trials) :]
    assert [(t.role, t.measured["served"]) for t in added] == [("search", 7), ("search", 1000)]
    result, record = after.run.result(), after.run.record
    assert (result.phase, result.recommendation) == ("Completed", before.recommendation)
    assert (record.definition.budget, record.settings.confirm) == (2, 1)


def test_a_later_search_knows_them_and_still_has_its_whole_budget():
    source = ranged(size={"min": 9, "max": 11})
    first = run(source, local=True, assignments=[{"size": 9}])
    assert (len(first.trials), first.run.result().phase) == (1, "Paused")

    trials = run(source, local=True, budget=2).trials

    assert [trial.assignments["size"] for trial in trials] == [9, 10, 11]


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ([{"a": 1, "b": 2}, {"a": 1, "b": 99}], r"assignments\[1\]: 99 is not a value of `b`"),
        ([{"a": 1, "b": 2, "c": 3}], "there is no parameter `c`"),
        ([{"a": 1}], "`b` has no value"),
        ([{"a": True, "b": 2}], "True is not a value of `a`"),
        ([{"a": 1.5, "b": 2}], "1.5 is not a value of `a`"),
        ([{"a": 3, "b": 2}], "break constraint ordered"),
        (["a=1"], "is not a mapping"),
        ({"a": 1, "b": 2}, "must be a list"),
    ],
)
def test_values_that_the_experiment_does_not_allow_are_refused(assignments, message):
    order = {"lowerParameter": "a", "upperParameter": "b"}
    source = m.local_experiment(
        parameters=[{"name": name, "min": 1, "max": 5} for name in "ab"],
        constraints=[{"name": "ordered", "order": order}],
    )

    with pytest.raises(InputError, match=message):
        Runner(source, local=True, assignments=assignments)
