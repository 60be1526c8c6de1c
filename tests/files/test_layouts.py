"""Old layouts are read by shape, and slips are put right with a warning."""

import pytest

from kubetrial.files import read_experiment
from kubetrial.files.redsky.layouts import API_VERSIONS
from tests.files.support import (
    GO,
    JINJA,
    SHOP,
    document,
    errors,
    job_with,
    only_error,
    only_warning,
    read,
    with_spec,
)


@pytest.mark.parametrize("version", API_VERSIONS)
def test_the_oldest_layout_is_read_under_every_version(version):
    old = document(version, template={"spec": {"template": job_with()}})
    assert read(old).spec == read(document(trial={"jobTemplate": job_with()})).spec


def test_optimization_entries_become_fields():
    entries = {"experimentBudget": "30", "burnIn": 4, "parallelism": "1", "magic": "on"}
    source = document(optimization=[{"name": k, "value": v} for k, v in entries.items()])
    spec = read(source).spec
    assert (spec.budget, spec.burn_in, spec.parallelism) == (30, 4, 1)
    assert "`magic` has no effect" in only_warning(source)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("type: local", "type: kubernetes"),
        ("type: ''", "type: kubernetes"),
        ("type: pods", "target: {apiVersion: v1, kind: PodList}"),
        (
            "type: pods, selector: {matchLabels: {a: b}}",
            "target: {apiVersion: v1, kind: PodList, matchLabels: {a: b}}",
        ),
        ("type: datadog, scheme: max", "type: datadog, aggregator: max"),
        ("type: datadog, url: '?aggregator=sum'", "type: datadog, aggregator: sum"),
        ("type: prometheus, port: '9090'", "type: prometheus, port: 9090"),
        ("type: prometheus, port: 0", "type: prometheus"),
        ("max: 1500m", "max: 1.5"),
    ],
)
def test_older_metrics(old, new):
    old, new = (with_spec(f"metrics: [{{name: m, query: '1', {x}}}]") for x in (old, new))
    assert read_experiment(old) == read_experiment(new, strict=True)


def test_metrics_that_share_a_name_are_numbered_in_old_files_only():
    metrics = [{"name": "m", "query": "1"}] * 2
    assert [m.name for m in read(document(metrics=metrics)).spec.metrics] == ["m", "m_2"]
    assert "two metrics are called `m`" in only_error(document(JINJA, metrics=metrics))


@pytest.mark.parametrize(
    "field", ["assignments", "experimentRef", "patchOperations", "readinessChecks", "values"]
)
def test_a_trials_state_is_refused_by_name(field):
    assert f"`{field}` is the state of one trial" in only_error(document(trial={field: [{"a": 1}]}))


def parameter(text, version=GO):
    head = f"apiVersion: {version}\nkind: Experiment\nmetadata: {{name: e}}\nspec:\n"
    spec = f"  metrics: [{{name: m, query: 1}}]\n  parameters: [{{name: p, {text}}}]\n"
    return read(head + spec).spec.parameters[0]


def test_categories_keep_their_spelling():
    found = parameter("values: [on, off, 1.10, 010, null, 2024-01-31], baseline: 1.10")
    assert found.values == ("on", "off", "1.10", "010", "null", "2024-01-31")
    assert found.baseline == "1.10"


@pytest.mark.parametrize(
    ("text", "version", "baseline"),
    [
        ("min: 1, max: 9, baseline: '2'", GO, 2),
        ("min: 1, max: 9, baseline: 2.0", GO, 2),
        ("min: 1.0, max: 9.0, baseline: 2", GO, 2),
        ("min: 1.0, max: 9.0, baseline: 2", JINJA, 2.0),
        ("min: 0.5, max: 9, baseline: 2", GO, 2.0),
    ],
)
def test_a_baseline_takes_its_parameters_kind(text, version, baseline):
    assert repr(parameter(text, version).baseline) == repr(baseline)


POD = "              containers:\n"
RIGHT = SHOP.replace(POD, f"              volumes: [{{name: v, emptyDir: {{}}}}]\n{POD}").replace(
    "          template:\n", "          backoffLimit: 2\n          template:\n"
) + (
    "                envFrom: [{secretRef: {name: s}}]\n"
    "                env: [{name: A, value: '1.10'}]\n"
    "                ports: [{containerPort: 80}]\n"
)
VOLUMES = "              volumes: [{name: v, emptyDir: {}}]\n"


@pytest.mark.parametrize(
    ("wrong", "line"),
    [
        (RIGHT.replace("backoffLimit", "BackoffLimit"), 24),
        (RIGHT.replace("backoffLimit", "backoff_limit"), 24),
        (RIGHT.replace("          backoffLimit: 2\n", "") + "        backoffLimit: 2\n", 33),
        (RIGHT.replace("          backoffLimit: 2\n", "") + "              backoffLimit: 2\n", 33),
        (RIGHT.replace(VOLUMES, "") + VOLUMES[2:], 33),
        (RIGHT.replace(VOLUMES, "") + f"  {VOLUMES}", 33),
        (RIGHT.replace("[{secretRef: {name: s}}]", "{secretRef: {name: s}}"), 31),
        (RIGHT.replace("{name: s}", "s"), 31),
        (RIGHT.replace("'1.10'", "1.10"), 32),
        (RIGHT.replace("80", "'80'"), 33),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_slip_is_repaired_with_a_warning_that_strict_makes_an_error(wrong, line):
    assert read(wrong) == read(RIGHT)
    assert only_warning(wrong).startswith(f"<text>:{line}: ")
    assert only_error(wrong, strict=True) == only_warning(wrong)


def test_an_unknown_job_field_is_left_to_the_server():
    source = document(trial={"jobTemplate": job_with(imagePullPolcy="Always")})
    assert only_warning(source).endswith("did you mean `imagePullPolicy`?")
    assert read(source).trial.job_template == job_with(imagePullPolcy="Always")


def test_a_field_with_two_homes_is_not_guessed():
    source = document(
        metrics=[{"name": "m", "query": "1"}, {"name": "n", "query": "1"}], minimize=True
    )
    assert "move it to `spec.metrics[0].minimize` or `spec.metrics[1].minimize`" in only_error(
        source
    )


def test_all_errors_come_at_once_without_echoes():
    text = (
        SHOP.replace("name: shop", "name: My Shop")
        .replace("max: 2000", "max: 2Gi")
        .replace("minimize: true", "minimise: true")
        .replace("div .Values.cpu", "div .Values.cpus")
        .replace("      jobTemplate:", "      initialDelaySeconds: -1\n      jobTemplate:")
    )
    assert errors(text) == [
        "<text>:4: 'My Shop' is not a name that Kubernetes allows; "
        "use at most 63 lower-case letters, digits and inner hyphens",
        "<text>:9: `max` must be a number, not '2Gi'; "
        "write the number alone, and put the unit in the template that uses it",
        "<text>:12: `minimise` is not a field here; did you mean `minimize`?",
        "<text>:19: there is no parameter `cpus`; did you mean `cpu`?",
        "<text>:22: `initialDelaySeconds` must be greater than or equal to 0; correct it",
    ]
