"""Errors in the words of the form that started the run."""

import pytest

from kubetrial import InputError
from kubetrial.flows.submitted import submitted_experiment, submitted_namespace, submitted_scheduler
from kubetrial.tasks.form_fields import in_form_terms

GIVEN = {"new": False, "local": True, "namespace": "a", "context": None, "scheduler": None}


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("use --new to start afresh", "turn on “Start a new round” to start afresh"),
        ("drop -n, or metadata.namespace", "clear “Namespace”, or metadata.namespace"),
        (
            "drop --local, or `serve --local`",
            "turn off “Run without a cluster”, or `serve --local`",
        ),
        ("check --context and KUBECONFIG", "check “Kubeconfig context” and KUBECONFIG"),
        ("assignments[0]: no", "“Run only these settings”, item 1: no"),
        ("ab --new-thing --quiet --new=1 a-n", "ab --new-thing --quiet --new=1 a-n"),
    ],
)
def test_flags_that_are_fields_are_named_as_the_form_names_them(message, reworded):
    assert in_form_terms(message, GIVEN) == reworded


def test_a_mistake_names_its_field_and_its_line():
    with pytest.raises(InputError, match=r"^“Experiment”, line \d+: "):
        submitted_experiment("kind: Experiment\nspec:\n  budget: [1\n", local=False)
    with pytest.raises(InputError, match=r"^“Scheduler”, line 2: "):
        submitted_scheduler("{schedulers: [")
    with pytest.raises(InputError, match=r"^“Namespace”: “My Shop” cannot name a namespace"):
        submitted_namespace("My Shop")
    assert (submitted_namespace(" shop "), submitted_namespace("")) == ("shop", None)
