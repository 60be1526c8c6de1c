"""Numbers, times, JSON paths and JSON amid text."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.metrics.documents import JsonPath, documents
from kubetrial.metrics.model import Misconfigured, NoValue
from kubetrial.metrics.numbers import to_number, to_time

quick = settings(derandomize=True, database=None, deadline=None, max_examples=30)
finite = st.floats(allow_nan=False, allow_infinity=False)
keys = st.text("ab09-_./é'\"\\[]{}*$@", min_size=1, max_size=6)

DOCUMENT = {
    "results": {"4": {"ops": 1}},
    "p-95": 2,
    "a.b": 3,
    "rows": [{"name": "x.y", "v": 4, "load": 0.5}, {"name": "z", "v": 5, "load": 2.5}],
    "http": {"p(99.9)": 6},
    "@rate": 7,
}


@quick
@given(finite)
def test_any_finite_number_reads_back(number):
    assert to_number(f" {number!r}\n") == to_number(number) == number


@quick
@given(st.text("0123456789.,_+-eEkinfa ", max_size=6))
def test_text_is_a_finite_number_or_refused(text):
    try:
        number = to_number(text)
    except NoValue:
        return
    assert math.isfinite(number)
    assert number == float(text)
    assert not set(text) & set(",_k")


@pytest.mark.parametrize(
    "value", ["1,234", "1.2k", "12ms", "1_000", "0x10", "1 2", "1e999", "١٢", True, None, [1]]
)
def test_what_could_be_misread_is_refused(value):
    with pytest.raises(NoValue):
        to_number(value)


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("850.00us", "ms", 0.85),
        ("1.20s", "ms", 1200),
        ("1.5m", "s", 90),
        ("12 ms", "us", 12000),
        ("1m30.5s", "s", 90.5),
        ("250µs", "ms", 0.25),
        ("3 msec", "s", 0.003),
    ],
)
def test_times_convert_exactly(text, unit, value):
    assert to_time(text, unit) == value


@pytest.mark.parametrize("text", ["12", "1,200ms", "1.5M", "3 furlongs", "ms", 12])
def test_a_time_needs_a_known_unit(text):
    with pytest.raises(NoValue, match="not a time with a unit"):
        to_time(text, "ms")


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        ("{.results.4.ops}", [1]),
        ("$.results.4.ops", [1]),
        ("{ $.p-95 }", [2]),
        ("{results..ops}", [1]),
        (r"{.a\.b}", [3]),
        ("{['a.b']}", [3]),
        (r"{.['a\.b']}", [3]),
        ("{.rows[0].v}", [4]),
        ("{.rows[-1:].v}", [5]),
        ("{.rows[*].v}", [4, 5]),
        ("{.results.*.ops}", [1]),
        ('{.rows[?(@.name=="x.y")].v}', [4]),
        ("{.rows[?(@.load > 1.5)].v}", [5]),
        (r"{.http.p(99\.9)}", [6]),
        ("{.http.p(99.9)}", [6]),
        ("{.@rate}", [7]),
        ("{.a.b}", []),
    ],
)
def test_kubernetes_paths(query, matches):
    assert JsonPath(query).find(DOCUMENT) == matches


@pytest.mark.parametrize("query", ["{.rows[}", "{.a}{.b}", "{.a", "{range .rows[*]}{.v}{end}"])
def test_a_malformed_path_is_the_fault_of_the_file(query):
    with pytest.raises(Misconfigured, match="is not a JSON path"):
        JsonPath(query)


@quick
@given(keys)
def test_any_key_can_be_escaped(key):
    escaped = "".join(c if c.isalnum() else f"\\{c}" for c in key)
    assert JsonPath(f"{{.outer.{escaped}}}").find({"outer": {key: 1, f"{key}x": 2}}) == [1]


@quick
@given(
    st.lists(st.dictionaries(keys, finite | st.lists(keys, max_size=2), min_size=1), max_size=3),
    st.sampled_from([None, 2]),
    st.sampled_from(["", "[INFO] {not json}", "[1] started", '{"cut": off', "[2024-05-01] ok"]),
)
def test_documents_are_found_amid_other_lines(expected, indent, noise):
    text = "".join(f"{noise}\n{json.dumps(document, indent=indent)}\n" for document in expected)
    assert list(documents(text)) == expected


def test_a_long_document_is_read_whole():
    document = [{"row": number} for number in range(2000)]
    assert list(documents(f"go\n{json.dumps(document, indent=1)}\ndone")) == [document]


def test_absurd_nesting_is_skipped():
    assert list(documents("[" * 100_000 + '\n{"a": 1}')) == [{"a": 1}]
