"""How a run says where it stands."""

from datetime import timedelta

from kubetrial.cli import progress
from kubetrial.experiments.study import Study
from kubetrial.report.timing import seconds_a_trial
from kubetrial.store import Database, Experiments
from kubetrial.trials.status import with_condition
from tests.support import results


def whole(trial):
    return with_condition(trial, "Observed", "True")


def test_an_early_failure_does_not_shorten_the_estimate_and_the_gaps_count():
    first, crashed, last = (results.trial(n, results.BASELINE) for n in (1, 2, 3))
    crashed = crashed.but(finished_at=crashed.started_at + timedelta(seconds=2))
    late = last.but(started_at=last.started_at + timedelta(seconds=4))

    assert seconds_a_trial([]) is None
    assert seconds_a_trial([crashed]) == 2
    assert seconds_a_trial([whole(first), crashed]) == 20
    assert seconds_a_trial([crashed.but(finished_at=last.started_at), whole(late)]) == 16 + 4


def test_the_time_left_after_the_search_is_that_of_its_confirmation(capsys, monkeypatch):
    experiment = results.sizing(budget=4)
    trials = results.store(experiment, map(whole, results.searched(experiment, 4)))
    (record,) = Experiments(Database()).matching(name=experiment.name)
    standing = Study(record, trials, ()).progress(1)
    monkeypatch.setattr(progress, "_HEADLINE_EVERY", 0)

    progress.ProgressPrinter()(standing)

    said, to_confirm = capsys.readouterr().err, standing.total - 4
    assert to_confirm >= 5
    assert standing.seconds_left == 20 * to_confirm
    assert f"4 of {standing.total} done" in said
    assert said.endswith("left\n")


def test_no_trial_is_called_the_best_once_confirmation_has_begun():
    experiment = results.sizing(budget=4)
    trials = results.store(experiment, results.searched(experiment, 4))
    (record,) = Experiments(Database()).matching(name=experiment.name)
    study = Study(record, trials, ())
    assert study.progress(1).best

    again = study.suggest(elapsed=0) or study.confirm()
    study.tell(results.measured(experiment, again.number, again.assignments, again.role))

    assert study.progress(1).best is None
