"""Each rule between fields gives exactly one message."""

import pytest

from kubetrial.errors import InputError
from kubetrial.files import parse_assignments, read_experiment
from tests.files.support import (
    JINJA,
    SHOP,
    document,
    errors,
    only_error,
    only_warning,
    read,
    with_spec,
)

AB = "parameters: [{name: a, min: 1, max: 5}, {name: b, min: 3, max: 9}]\n"
POD = "trial: {jobTemplate: {spec: {template: {spec: {%s}}}}}"
METRIC = "metrics: [{name: m, query: '1', %s}]"
TASK = "trial: {setupTasks: [{name: t, %s}]}"
PATCH = "patches: [{targetRef: {kind: Deployment, name: w}, %s}]"

ERRORS = {
    "parameters: []": "has no `parameters`",
    "parameters: {a: {min: 1, max: 2}}": "`parameters` must be a list",
    "trial: {jobTemplate: {metadata: {labels: {a: b c}}}}": "not a valid label",
    "parameters: [{name: a}]": "has no range",
    "parameters: [{name: a, min: 3}]": "has no `max`",
    "parameters: [{name: a, min: true, max: 3}]": "must be a number",
    "parameters: [{name: a, max: 2}, {name: a, max: 3}]": "two parameters are called `a`",
    "parameters: [{name: a.b, max: 2}, {name: A_B, max: 3}]": "would both be $A_B",
    "parameters: [{name: a b, max: 2}]": "cannot name an environment variable",
    "parameters: [{name: a, max: 2, step: 3}]": "`step` must be above 0",
    "parameters: [{name: a, max: 2, scale: log}]": "needs `min` above 0",
    "parameters: [{name: a, max: 2.5, type: int}]": "an int with fractions",
    "parameters: [{name: a, max: 2, values: [x, z]}]": "`max` does not go with `values`",
    "parameters: [{name: a, values: [x, x]}]": "listed twice",
    "parameters: [{name: a, max: 2, baseline: 3}]": "use a whole number from 0 to 2",
    "parameters: [{name: a, max: 2, baseline: 1}, {name: b, max: 2}]": "for all or for none",
    AB + "constraints: [{name: c}]": "one `order`, or one `sum`",
    AB + "constraints: [{order: {lowerParameter: a, upperParameter: bb}}]": "did you mean `b`?",
    AB + "constraints: [{sum: {bound: 15, parameters: [{name: a}, {name: b}]}}]": "can meet",
    AB + "constraints: [{order: {lowerParameter: b, upperParameter: a}},"
    " {sum: {bound: 6, parameters: [{name: b}]}}]": "no values of b can meet",
    "parameters: [{name: a, values: [x, z]}]\n"
    "constraints: [{sum: {bound: 1, parameters: [{name: a}]}}]": "is categorical",
    "parameters: [{name: a, max: 5, baseline: 1}]\n"
    "constraints: [{sum: {bound: 2, parameters: [{name: a}]}}]": "the baseline breaks",
    "metrics: []": "has no `metrics`",
    "metrics: [{name: m}]": "has no `query`",
    "metrics: [{name: m, qeury: '1'}]": "did you mean `query`?",
    "metrics: [{name: m, query: '{{ .Values.cpu }} * 2'}]": "which is not a number",
    "metrics: [{name: m, query: '{{ resourceRequests .Pods \"cpu=1\" }}'}]": "of kind PodList",
    METRIC % "optimize: false": "make one an objective",
    METRIC % "min: 2, max: 1": "`min` above `max`",
    METRIC % "max: fast": "is not a quantity",
    METRIC % "type: promethus, url: 'http://p'": "did you mean `prometheus`?",
    METRIC % "type: jsonpath": "has no address",
    METRIC % "type: prometheus, url: 'prometheus:9090'": "not an HTTP address",
    METRIC % "type: prometheus, bearerToken: {}": "`secretKeyRef` or `block`",
    METRIC % "type: prometheus, headers: [{name: X}]": "either `value` or `valueFrom`",
    METRIC % "type: datadog, scheme: median": "no aggregator `median`",
    METRIC % "type: log": "add a `jobTemplate`",
    METRIC % "target: {name: w}": "has no `kind`",
    "metrics: [{name: m, type: log, query: '(a'}]\n"
    + POD % "containers: [{name: c, image: i}]": "not a regular expression",
    "budget: 5\noptimization: [{name: experimentBudget, value: 6}]": "also given as 5",
    "optimization: [{name: experimentBudget, value: many}]": "must be a whole number",
    "optimization: [{name: experimentBudget, value: 0}]": "greater than or equal to 1",
    "selector: {matchLabels: {a: b}}": "does not match the trials",
    "namespaceSelector: {matchExpressions: [{key: a, operator: In}]}": "needs `values`",
    "patches: [{patch: 'spec: {}'}]": "the patch has no target",
    "patches: [{patch: 'spec: {}', targetRef: {kind: Deployment}}]": "target has no name",
    PATCH % "patch: '[{op: remove, path: /a}]'": "add `type: json`",
    PATCH % "type: json, patch: '[{op: replce, path: /a}]'": "did you mean `replace`?",
    PATCH % "type: json, patch: '[{op: add, path: /a}]'": "`add` needs `value`",
    PATCH % "patch: 'spec: {replicas: many}'": "`replicas` must be a whole number",
    PATCH % "patch: 'spec: ['": "once rendered, the patch is not valid YAML",
    PATCH % "patch: '{{ .StartTime }}'": "known only after a trial",
    "patches: [{targetRef: {kind: Job}, type: json, patch: '[{op: remove, path: /a}]'}]": "not fit",
    "trial: {approximateRuntime: soon}": "is not a duration",
    "trial: {timeout: 10s, initialDelaySeconds: 10}": "before it measures anything",
    "trial: {readinessGates: [{name: web}]}": "would check nothing",
    "trial: {selector: {matchExpressions: [{key: a, operator: Exists}]}}": "match the trial's Job",
    POD % "containers: [{name: c}]": "has no `image`",
    POD % "contianers: [{name: c, image: i}]": "did you mean `containers`?",
    POD % "restartPolicy: Always": "set `restartPolicy: Never`",
    POD % "containers: [{name: c, image: i, args: -n 5}]": "`args` must be a list",
    POD
    % "containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]": "volume `v`",
    TASK % "skipDelete: true": "does nothing",
    TASK % "helmChartVersion: 1.10": "needs a chart",
    TASK
    % "helmChart: c, helmValues: [{name: v, valueFrom: {parameterRef: {name: cpus}}}]": "`cpu`?",
    TASK % "helmChart: c, helmValues: [{name: v, value: '{{ .Values.cpus }}'}]": "`cpu`?",
}
WARNINGS = {
    "parameters: [{name: a, min: 0.0, max: 1.0}]": "taken as int; add `type: float`",
    "parameters: [{name: a, min: 1, max: 1}]": "nothing to search",
    "parallelism: 4": "`replicas` allows 1 at once",
    "replicas: 2": "only one namespace",
    METRIC % "port: 80": "`port` has no effect on a kubernetes metric",
    METRIC % "type: prometheus, url: 'http://p', port: 80": "no effect beside `url`",
    "patches: [{targetRef: {kind: Deploymnt, name: w}}]": "did you mean `Deployment`?",
    "patches: [{targetRef: {kind: Job, name: other}}]": "not the trial's Job",
    "patches: [{targetRef: {apiVersion: apps/v1beta2, kind: Deployment, name: w}}]": "apps/v1 is",
    PATCH % "patch: 'spec: {replicas: {{ div 4000 (sub .Values.cpu 100) }} }'": "with cpu=100",
    POD % "containers: [{name: c, image: i, env: [{name: CPU}]}]": "replaced by the parameter",
    POD % "containers: [{name: c, image: i, args: ['{{ .Values.cpu }}']}]": "is not a template",
    TASK % "helmChart: ../prometheus, helmValues: [{name: a}]": "on the built-in Prometheus",
    TASK % "helmChart: c, args: [x]": "no effect beside `helmChart`",
    TASK % "command: [make]": "only with --local",
    "trial: {setupDefaultClusterRole: edit}": "without `namespaceTemplate`",
}
ACCEPTED = [
    "parameters: [{name: a, max: 2, baseline: 1}, {name: b, min: 7, max: 7}]",
    AB + "constraints: [{sum: {bound: '-4', parameters: [{name: a, weight: '-1'}]}}]",
    "replicas: 2\nnamespaceSelector: {}",
    "selector: {matchLabels: {experiment: shop}}",
    "metrics: [{name: m, query: '{{ (index .Target.Items 3).Spec.X }}', target: {kind: PodList}}]",
    """metrics: [{name: m, type: log, query: '{.a[?(@.b=="]")].c}'}]\n"""
    + POD % "containers: [{name: c, image: i}]",
    TASK % "args: [prometheus, $(MODE)]",
    "trial: {setupVolumes: [{name: v, configMap: {name: c}}],"
    " setupTasks: [{name: t, volumeMounts: [{name: v, mountPath: /m}]}]}",
]


@pytest.mark.parametrize(("spec", "expected"), ERRORS.items(), ids=ERRORS.values())
def test_error(spec, expected):
    assert expected in only_error(with_spec(spec))


@pytest.mark.parametrize(("spec", "expected"), WARNINGS.items(), ids=WARNINGS.values())
def test_warning(spec, expected):
    assert expected in only_warning(with_spec(spec))


@pytest.mark.parametrize("spec", ACCEPTED)
def test_accepted(spec):
    assert read_experiment(with_spec(spec)).warnings == ()


def test_a_missing_min_is_expected_of_older_files_only():
    parameters = [{"name": "a", "max": 2}]
    assert read_experiment(document(parameters=parameters)).warnings == ()
    assert "taken as 0" in only_warning(document(JINJA, parameters=parameters))


def test_a_flood_of_errors_is_cut_short():
    found = errors(document(metrics=[{"name": f"m{n}"} for n in range(500)]))
    assert found[100:] == ["<dict>: stopped after 100 errors; correct these first"]


@pytest.mark.parametrize(
    "action",
    [
        "{{ if false }}{{ .Values.cpus }}{{ end }}",
        '{{ index .Values "cpus" }}',
        "{{ with .Values }}{{ .cpus }}{{ end }}",
        "{{ $v := .Values }}{{ $v.cpus }}",
        "{{ range list }}{{ $.Values.cpus }}{{ end }}",
        '{{ define "x" }}{{ .Values.cpus }}{{ end }}',
    ],
)
def test_an_unknown_parameter_is_found_on_its_line(action):
    text = SHOP.replace("{{ div .Values.cpu 100 }}", action)
    assert only_error(text) == "<text>:19: there is no parameter `cpus`; did you mean `cpu`?"


def test_an_unknown_parameter_is_found_in_a_folded_query():
    text = SHOP.replace('"{{ mul .Values.cpu 2 }}"', "'{{ mul 2\n      .Values.cpus }}'")
    assert only_error(text).startswith("<text>:14: there is no parameter `cpus`")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("{% if false %}{{ values.cpus }}{% endif %}1", "no parameter `cpus`"),
        ("{{ values['cpus'] }}", "no parameter `cpus`"),
        ("{{ cpu }}", "did you mean `values.cpu`?"),
        ("{{ cpu_request() }}", "did you mean `cpu_requests`?"),
        ("{{ .Values.cpu }}", "this is a Go template"),
    ],
)
def test_unknown_names_in_jinja(query, expected):
    assert expected in only_error(document(JINJA, metrics=[{"name": "m", "query": query}]))


SPACE = "parameters: [{name: a, min: 1, max: 5}, {name: f, max: 1.5}, {name: c, values: ['1', x]}]"


def test_unset_parameters_take_the_baseline_or_else_the_lowest():
    assert parse_assignments(read(with_spec(SPACE)), ["f=1"]) == {"a": 1, "f": 1.0, "c": "1"}
    based = read(with_spec("parameters: [{name: a, max: 5, baseline: 4}]"))
    assert parse_assignments(based, []) == {"a": 4}


def test_every_bad_setting_is_reported():
    with pytest.raises(InputError) as raised:
        parse_assignments(read(with_spec(SPACE)), ["a", "aa=1", "a=2.5", "c=z", "f=1", "f=0"])
    assert [line.partition("; ")[2] for line in str(raised.value).splitlines()] == [
        "write NAME=VALUE",
        "did you mean `a`?",
        "use a whole number from 1 to 5",
        "use one of 1, x",
        "give it once",
    ]
