"""Whatever the input, the parser agrees with its peers, and the reader does not crash."""

import contextlib
import copy
import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.errors import InputError
from kubetrial.files import parse_assignments, read_experiment
from kubetrial.files.syntax import TreeError, parse, tree_of
from kubetrial.files.templates import render_trial
from tests.files.support import SHOP, job_with, with_spec

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

texts = st.text('a1 "\\/\n\t\x00é€😀#:', max_size=8)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | texts
data = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
RICH = with_spec("""
optimization: [{name: experimentBudget, value: "5"}]
parameters: [{name: a, min: 1, max: 9, baseline: 3}, {name: c, values: [x, z], baseline: x}]
constraints: [{sum: {bound: 2, parameters: [{name: a, weight: 1}]}}]
metrics:
- {name: m, type: pods, query: "1", selector: {matchLabels: {a: b}}}
- {name: d, type: datadog, query: q, scheme: max, url: "http://d", headers: [{name: A, value: b}]}
patches:
- {targetRef: {kind: Job}, patch: "spec: {backoffLimit: {{ .Values.a }} }"}
trial:
  readinessGates: [{kind: Pod, name: p}]
  setupVolumes: [{name: v, configMap: {name: c}}]
  setupTasks:
  - {name: t, helmChart: c, helmValues: [{name: v, valueFrom: {parameterRef: {name: a}}}]}
  - {name: u, volumeMounts: [{name: v, mountPath: /m}]}
""")
RICH["spec"]["trialTemplate"]["spec"]["jobTemplate"] = job_with(env=[{"name": "E", "value": "e"}])
PATHS = [node.path for node in tree_of(RICH).walk() if node.path]
ODD = [None, True, 0, -1, 1.5, 1e300, "", "x", "{{", [], [None], [[1]], ["x"], {}, {"x": 1}, [{}]]


def replaced(path, value):
    source = parent = copy.deepcopy(RICH)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    return source


def assert_usable_or_refused(source):
    try:
        experiment = read_experiment(source).experiment
    except InputError as error:
        assert all(line.startswith(("<text>:", "<dict>:")) for line in str(error).split("\n"))  # noqa: PT017
        return
    render_trial(experiment, parse_assignments(experiment, []), number=1, namespace="n")
    assert read_experiment(experiment).experiment == experiment


@quick
@given(data)
def test_json_is_read_as_json(value):
    [document], _ = parse(json.dumps({"key": value}))
    assert document.plain() == {"key": value}


def test_scalars_resolve_as_for_kubectl():
    [document], _ = parse(
        "[yes, Off, 0644, 0x1F, 1_000, 1e3, 08, 12:30, 2024-01-31, 1.2.3, ~, .inf]"
    )
    expected = [True, False, 420, 31, 1000, 1e3, 8.0, "12:30", "2024-01-31", "1.2.3", None, ".inf"]
    assert repr(document.plain()) == repr(expected)


@quick
@given(st.text("ab:-[]{},&*!|>'\"#?<\n\t 0", max_size=30))
def test_any_text_parses_or_is_refused(text):
    with contextlib.suppress(TreeError):
        documents, _ = parse(text)
        assert all(1 <= document.line <= text.count("\n") + 1 for document in documents)


@quick
@given(st.sampled_from(PATHS), st.sampled_from(ODD))
def test_any_value_anywhere(path, value):
    assert_usable_or_refused(yaml.dump(replaced(path, value), Dumper=yaml.CSafeDumper))


@quick
@given(st.integers(0, len(SHOP)), st.integers(0, 12), st.text(" :-\n{}", max_size=2))
def test_any_slip_of_the_hand(start, length, typed):
    assert_usable_or_refused(SHOP[:start] + typed + SHOP[start + length :])
