"""The JSON Schema and the field reference say what the reader does."""

import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from kubetrial.files import json_schema, read_experiment
from tests.files.support import SHOP, document, job_with, with_spec
from tools.field_reference import PAGE, updated

VALIDATOR = Draft202012Validator(json_schema())


def test_the_schema_is_a_schema():
    schema = json_schema()
    ours = {name: part for name, part in schema["$defs"].items() if "k8s." not in name}
    assert Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema | {"$defs": ours})


@pytest.mark.parametrize(
    "source",
    [
        yaml.safe_load(SHOP),
        document("redskyops.dev/v1alpha1", template={"spec": {"template": job_with()}}),
        with_spec("optimization: [{name: experimentBudget, value: '5'}]"),
        with_spec("metrics: [{name: m, type: pods, query: 1, max: 5m, selector: {}}]"),
        with_spec("parameters: [{name: p, values: [on, 2]}]\ntrialTemplate: {metadata: null}"),
    ],
)
def test_the_schema_accepts_every_layout(source):
    assert list(VALIDATOR.iter_errors(source)) == []


@pytest.mark.parametrize(
    "source",
    [
        document("v1"),
        document(replicas=-1),
        document(paramters=[]),
        document(metrics=[{"name": "m"}]),
        document(trial={"jobTemplate": job_with(args="-n 5")}),
    ],
)
def test_the_schema_refuses_mistakes(source):
    assert not VALIDATOR.is_valid(source)


def test_the_reference_is_current():
    page = PAGE.read_text()
    assert page == updated(page), "run `python tools/field_reference.py`"


def test_the_references_example_is_valid():
    example = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[0]
    assert read_experiment(example, strict=True).experiment.name == "web"
