"""What the progress card in Prefect's UI says."""

from kubetrial.report import Findings
from kubetrial.tasks.artifacts import progress_card
from tests.report.test_usage import studied


def test_the_card_ends_with_the_recommendation_and_not_the_best_looking_trial():
    trials, findings = studied(growth=0)
    record = findings.record.model_copy(update={"phase": "Completed"})
    finished = Findings(record, trials, findings.recommendation)

    card = progress_card(finished, best_so_far=trials[0])

    assert "Recommended:" in card
    assert f"cpu={findings.recommendation.assignments['cpu']} " in card
    assert "cpu=800" not in card


def test_the_card_counts_only_the_proof_that_followed_the_last_search_trial():
    trials, findings = studied(growth=0)
    earlier_proof = [trial for trial in trials if trial.role == "confirm"]
    record = findings.record.model_copy(update={"phase": "Completed"})

    card = progress_card(Findings(record, [*earlier_proof, *trials], findings.recommendation), None)

    assert f"\n{len(findings.recommendation.runs)} confirmation runs" in card


def test_the_card_of_a_failed_run_says_so_and_expects_no_more_runs():
    trials, findings = studied(growth=0)
    record = findings.record.model_copy(update={"phase": "Failed"})

    card = progress_card(Findings(record, trials[:2], None), None, runs_left=5)

    assert "The run has failed" in card
    assert "more to run" not in card
