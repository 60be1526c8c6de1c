"""Programs written against a release keep working: nothing has left its public surface."""

import json

import pytest

from tests.compatibility.releases import CAPTURED
from tests.compatibility.surface import broken, describe, documented

ANNOUNCED = {"kubetrial.flows.tune_fleet() had at_once@4=2, and now has at_once@4=1"}
"""The deliberate breaks. Each has its upgrade step in CHANGELOG.md."""


@pytest.mark.slow
@pytest.mark.parametrize("release", CAPTURED, ids=lambda folder: folder.name)
def test_names_arguments_fields_and_flags_are_all_still_there(release):
    released = documented(json.loads((release / "surface.json").read_text()))

    problems = [each for each in broken(released, describe(released)) if each not in ANNOUNCED]

    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("today", "problem"),
    [
        ({}, "f() is gone"),
        ({"f()": ["a@0", "c=null"]}, "f() has lost b@1=3"),
        ({"f()": ["a@0", "b@1=4", "c=null"]}, "f() had b@1=3, and now has b@1=4"),
        ({"f()": ["a@0", "b@1", "c=null"]}, "f() had b@1=3, and now has b@1"),
        ({"f()": ["a@0", "d@1=0", "b@2=3", "c=null"]}, "f() had b@1=3, and now has b@2=3"),
        ({"f()": ["a@0", "b@1=3", "c=null", "d"]}, "f() now requires d"),
    ],
)
def test_a_break_is_named(today, problem):
    assert broken({"f()": ["a@0", "b@1=3", "c=null"]}, today) == [problem]


def test_adding_and_relaxing_break_nothing():
    released = {"module": ["f"], "f()": ["a@0", "b=3"]}
    today = {"module": ["f", "g"], "f()": ["a@0=1", "b@1=3", "c=null", "**"], "g()": ["a@0"]}

    assert broken(released, today) == []
