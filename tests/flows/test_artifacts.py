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
