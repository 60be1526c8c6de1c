"""Both dialects see the same context and helpers."""

from concurrent.futures import ThreadPoolExecutor

import promql_parser
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.files.templates import MissingData, TemplateError, exact_value, is_exact
from kubetrial.files.templates.selectors import TextSelector
from kubetrial.spec import Metric
from kubetrial.spec.objects import matches
from tests.files.support import GO, JINJA
from tests.files.templates.support import PODS, experiment_of, query

TARGET = {
    "metadata": {"name": "web", "labels": {"app": "web"}},
    "spec": {"replicas": 3},
    "status": {"startTime": "2024-01-01T00:00:30Z"},
    "items": [span.pod for span in PODS[:2]],
}


@pytest.mark.parametrize(
    ("go", "jinja", "expected"),
    [
        (".Values.cpu", "values.cpu", "500"),
        (".Values.ratio", "values.ratio", "0.00001"),
        ('index .Values "gc.mode"', "values['gc.mode']", "on"),
        ("gt .Values.cpu 1", "values.cpu > 1", "true"),
        ("mulf .Values.cpu 0.5", "values.cpu * 0.5", "250"),
        ("quote .Values.ratio", "values.ratio | quote", '"0.00001"'),
        (".Trial.Name", "trial.name", "shop-007"),
        (".Trial.ObjectMeta.Namespace", "trial.metadata.namespace", "lab"),
        ("print .Name .Namespace", "name ~ namespace", "shop-007lab"),
        (".Range", "range", "120s"),
        ("len (until 3)", "range(3) | length", "3"),
        ("duration .StartTime .CompletionTime", "duration(start_time, completion_time)", "119.6"),
        (
            "duration .CompletionTime .StartTime | int",
            "completion_time | duration(start_time) | int",
            "0",
        ),
        (
            "(.CompletionTime.Sub .StartTime).Seconds",
            "completion_time.sub(start_time).seconds",
            "119.6",
        ),
        (".StartTime", "start_time", "2024-01-01T00:00:00Z"),
        (".Trial.Status.StartTime.Unix", "trial.status.start_time.unix", "1704067200"),
        ('.StartTime.Format "2006/01"', "start_time.format('2006/01')", "2024/01"),
        (".Target.Status.StartTime.Time.Unix", "target.status.startTime.unix", "1704067230"),
        (".Target.Spec.Replicas", "target.spec.replicas", "3"),
        (".Target.spec.replicas", "target['spec']['replicas']", "3"),
        (".Target.Labels.app", "target.labels.app", "web"),
        ("default 9 .Target.Status.No.Such", "target.status.nothing | default(9)", "9"),
        ("len .Pods.Items", "pods.items | length", "2"),
        (
            "(indexResource (index (index .Pods.Items 0).Spec.Containers 0)"
            '.Resources.Requests "cpu").MilliValue',
            "pods.items[0].spec.containers[0].resources.requests.cpu.milli_value",
            "500",
        ),
        ("percent .Values.cpu 33", "values.cpu | percent(33)", "165"),
        ("div (add .Values.cpu 5) 10", "add(values.cpu, 5) | div(10)", "50"),
        ('"a-b" | trimPrefix "a-" | b64enc', "'a-b' | trim_prefix('a-') | b64enc", "Yg=="),
        ("mustFirst (list 4)", "must_first([4])", "4"),
        ('(semver "1.2.3").Minor', "'1.2.3'.split('.')[1]", "2"),
        ('resourceRequests .Pods "cpu=0.0225"', "resource_requests(pods, 'cpu=0.0225')", "22.5"),
        (
            'resourceRequests .Pods "memory=1n" | int',
            "pods | resource_requests('memory=1n') | int",
            "3221",
        ),
        ('cpuRequests . "app=web"', "cpu_requests('app=web')", "0.75"),
        ('cpuRequests . ""', "cpu_requests()", "2.75"),
        ('cpuRequests . "app" "tier>2"', "cpu_requests('app', 'tier>2')", "2"),
        ('memoryRequests . "app=web" | GiB', "memory_requests('app=web') | GiB", "2"),
        ('"x" | MB', "MB('x')", "x/1000000"),
    ],
)
def test_both_dialects(go, jinja, expected):
    assert query(f"é{{{{ {go} }}}}", GO, TARGET) == f"é{expected}"
    assert query(f"é{{{{ {jinja} }}}}", JINJA, TARGET) == f"é{expected}"


@pytest.mark.parametrize(
    ("version", "text"),
    [
        (
            GO,
            "{{range $i, $p := .Pods.Items}} {{- if $i}},{{end}}"
            " {{- /* c */ -}} {{$p.Name -}} {{end}}",
        ),
        (
            GO,
            '{{define "n"}}{{.Name}}{{end}}{{template "n" first .Pods.Items}},'
            '{{block "b" 2}}web-{{.}}{{end}}',
        ),
        (
            JINJA,
            "{% for p in pods.items %}{{ p.name }}{{ ',' if not loop.last else '' }}{% endfor %}",
        ),
        (JINJA, "{% set names = pods.items | map(attribute='name') %}{{ names | join(',') }}"),
    ],
)
def test_control_flow(version, text):
    assert query(text, version, TARGET) == "web-1,web-2"


@pytest.mark.parametrize(
    "action",
    [
        'resourceRequests .Pods "cpu=1"',
        'cpuRequests . "app=none"',
        'memoryUtilization . "app=idle"',
        ".Target.Spec.Replicas",
        "add 1 .Target.Spec.Replicas",
        'index .Target "spec"',
    ],
)
def test_no_data_is_never_a_number(action):
    with pytest.raises(MissingData):
        query(f"{{{{ {action} }}}}", GO, {"items": []})


@pytest.mark.parametrize(
    ("version", "text", "expected"),
    [
        (GO, "\n{{ mul .Values.ratio 100 }}", "use `mulf`"),
        (GO, "\n{{ percnt 1 2 }}", "did you mean `percent`"),
        (GO, '\n{{ cpuRequests "app=web" }}', "takes the context first"),
        (GO, '\n{{ cpuRequests . "app in web" }}', "not a label selector"),
        (GO, "\n{{ div 1 0 }}", "the template fails"),
        (GO, "\n{{ if }}", "not a valid Go template"),
        (GO, "\n{{ values.cpu }}", "this is Jinja2"),
        (JINJA, "\n{{ add(1, target.nothing) }}", "there is no `nothing`"),
        (JINJA, "\n{{ 1 | percnt(2) }}", "did you mean `percent`"),
        (JINJA, "\n{{ cpu_requests }}", "no value to print"),
    ],
)
def test_errors_name_the_cause_and_the_line(version, text, expected):
    with pytest.raises(TemplateError, match=expected) as raised:
        query(text, version)
    assert raised.value.line == 2


@pytest.mark.parametrize("helper", ["cpuUtilization", "memoryUtilization"])
def test_utilisation_is_scalar_promql_over_the_pods_that_request(helper):
    text = query(f'{{{{ {helper} . "app!=web" }}}}')
    assert promql_parser.parse(text).func.name == "scalar"
    assert '{namespace=~"lab",pod=~"db[.]0",container!="",container!="POD"}[120s]' in text


words = st.sampled_from(["a", "b", "in", "x.io/k"])
values = st.lists(st.sampled_from(["1", "in", "v-2"]), min_size=1, max_size=2)
FORMS = {"In": "{} in ({})", "NotIn": "{} notin ( {} )", "Exists": " {}", "DoesNotExist": "!{}"}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(words, st.sampled_from(list(FORMS)), values), max_size=3),
    st.dictionaries(words, st.sampled_from(["1", "in"])),
)
def test_selector_text_agrees_with_the_structured_form(terms, labels):
    text = ",".join(FORMS[operator].format(key, ", ".join(vs)) for key, operator, vs in terms)
    tests = [{"key": key, "operator": operator, "values": vs} for key, operator, vs in terms]
    assert TextSelector(text).matches(labels) == matches({"matchExpressions": tests}, labels)


@pytest.mark.parametrize(
    ("version", "text", "expected"),
    [
        (GO, "{{ mul .Values.cpu 2 }}", 1200),
        (GO, '{{ with $.Values }}{{ index . "cpu" }}{{ end }}', 600),
        (GO, "{{ if false }}{{ .StartTime.Unix }}{{ end }}1", None),
        (GO, "{{ cpuRequests . }}", None),
        (GO, "{{ randInt 1 9 }}", None),
        (JINJA, "{% set c = values.cpu %}{{ c * values.ratio + range(3) | sum }}", 303),
        (JINJA, "{{ cpu_requests() }}", None),
        (JINJA, "{{ [1, 2] | random }}", None),
        (JINJA, "{{ duration(start_time, completion_time) }}", None),
    ],
)
def test_only_formulas_of_the_assignments_are_exact(version, text, expected):
    experiment, metric = experiment_of(version), Metric(name="m", query=text)
    assert is_exact(experiment, metric) == (expected is not None)
    assert exact_value(experiment, metric, {"cpu": 600, "ratio": 0.5, "gc.mode": "on"}) == expected


@pytest.mark.parametrize(
    ("version", "text"), [(GO, "{{ $c := .Values.cpu }}{{ $c }}"), (JINJA, "{{ values.cpu }}")]
)
def test_threads_share_a_template(version, text):
    experiment, metric = experiment_of(version), Metric(name="m", query=text)

    def value(cpu):
        return exact_value(experiment, metric, {"cpu": cpu, "ratio": 1, "gc.mode": "on"})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(value, range(500, 900))) == list(range(500, 900))
