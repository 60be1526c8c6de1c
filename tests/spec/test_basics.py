"""Quantities, selectors, and patches that do not fit."""

from decimal import Decimal

import pytest

from kubetrial.spec.objects import PatchError, apply_patch, matches, parse_quantity


@pytest.mark.parametrize(
    ("text", "value"),
    [("250m", "0.25"), ("1Ki", 1024), ("1.5G", "1.5e9"), ("1e3", 1000), ("2E", "2e18"), (-3, -3)],
)
def test_quantities(text, value):
    assert parse_quantity(text) == Decimal(value)


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "Mi", "nan", "1,5"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("operator", "present", "absent"),
    [
        ("In", True, False),
        ("NotIn", False, True),
        ("Exists", True, False),
        ("DoesNotExist", False, True),
    ],
)
def test_selector_operators(operator, present, absent):
    selector = {"matchExpressions": [{"key": "app", "operator": operator, "values": ["web"]}]}

    assert (matches(selector, {"app": "web"}), matches(selector, {})) == (present, absent)


def test_an_item_without_its_merge_key_is_refused():
    with pytest.raises(PatchError, match="`containers` needs its `name`"):
        apply_patch({"containers": [{"name": "a"}]}, "strategic", {"containers": [{"image": "b"}]})


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "replace", "path": "/data/absent/key", "value": 1},
        {"op": "test", "path": "/data/password", "value": "x"},
    ],
)
def test_a_json_patch_that_misses_does_not_quote_the_object(operation):
    with pytest.raises(PatchError) as refusal:
        apply_patch({"data": {"password": "hunter22"}}, "json", [operation])

    assert "hunter22" not in str(refusal.value)
