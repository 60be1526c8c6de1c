"""Reading scheduler files."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial import InputError
from kubetrial.files import read_schedulers, validate_file
from kubetrial.files.scheduler.values import duration
from kubetrial.spec.scheduling import Scheduling

EVERYTHING = """// Every variant, nested.
{
  stores: [
    {name: "AC", kubetrial: {}},
    {name: 'R', redis_store: {addresses: ["redis://:${PASSWORD}@cache:6379"], key_prefix: "a:"}},
  ],
  workers: [{context: "east", selector: "pool=arm", properties: {cpu_count: 8, spot: true}}],
  schedulers: [{
    name: "main",
    cache_lookup: {ac_store: "AC", scheduler: {
      property_modifier: {
        modifications: [{add: {name: "os", value: "$kept"}}, {remove: "x"}],
        scheduler: {historical_resource: {
          hints_file: "${FOLDER:-hints}/h.json", /* a: b */ refresh_interval_s: "1m 10s",
          scheduler: {grpc: {
            endpoint: {address: "prefect://trial/pool", concurrency_limit: 2},
            connections_per_endpoint: "$CONNECTIONS",
            scheduler: {simple: {
              supported_platform_properties: {cpu_count: "minimum"},
              max_job_retries: 0,
              fallback_match_interval_s: -1,
              experimental_backend: {redis: {redis_store: "R"}},
            }},
          }},
        }},
      },
    }},
  }],
}
"""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter22")
    monkeypatch.setenv("CONNECTIONS", "3")
    monkeypatch.delenv("FOLDER", raising=False)


def test_variants_nest_and_the_result_can_be_stored(tmp_path):
    (path := tmp_path / "s.json5").write_text(EVERYTHING)

    file = read_schedulers(path)

    (main,) = file.schedulers
    modifier, historical = main.edits
    assert (file.warnings, main.cache) == ((), True)
    assert modifier.modifications[0].add.value == "$kept"
    assert (historical.hints_file, historical.refresh_interval_s) == (
        f"{tmp_path}/hints/h.json",
        70,
    )
    assert (main.forwarding.endpoint.address, main.forwarding.at_once) == ("trial/pool", 6)
    assert (main.simple.max_job_retries, main.simple.fallback_match_interval_s) == (3, -1)
    assert (main.redis.url, main.redis.key_prefix) == ("redis://:hunter22@cache:6379", "a:")
    assert main.workers[0].selector.match_labels == {"pool": "arm"}
    assert main.workers[0].properties == {"cpu_count": "8", "spot": "true"}
    assert Scheduling.model_validate(json.loads(json.dumps(main.to_object()))) == main


@pytest.mark.parametrize("flow", [True, False])
def test_yaml_reads_the_same(flow):
    import json5

    text = yaml.safe_dump(json5.loads(EVERYTHING), default_flow_style=flow)

    assert read_schedulers(text) == read_schedulers(EVERYTHING)


def test_an_early_layout_is_read_and_what_is_not_ours_is_noted():
    modifier = {
        "modifications": [{"Add": {"name": "n", "value": "1"}}, {"Remove": "image"}],
        "scheduler": {"simple": {"supported_platform_properties": {"n": "Minimum"}}},
    }
    text = json.dumps(
        {
            "stores": {"CAS": {"memory": {}}},
            "schedulers": {"OLD": {"property_modifier": modifier}},
            "workers": [{"local": {"work_directory": "/w"}}],
            "servers": [],
        }
    )

    validation = validate_file(text)

    assert validation.summary == "1 scheduler (OLD)"
    assert [word in "".join(validation.warnings) for word in ("CAS", "servers", "NativeLink")] == [
        True
    ] * 3
    assert read_schedulers(text).schedulers[0].simple.supported_platform_properties == {
        "n": "minimum"
    }


def one(variant):
    return f'{{\nstores: [{{name: "S", memory: {{}}}}],\nschedulers: [{{name: "a",\n{variant}}}]}}'


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ("simple: {\nworker_timeout: 5}", ":5: .*no field `worker_timeout`; did you mean"),
        ('simple: {worker_timeout_s: "${UNSET_T:-30}"}', ":4: .*not a duration"),
        ('simple: {worker_timeout_s: "$UNSET_T"}', "UNSET_T is not set"),
        ("simple: {worker_timeout_s: -1}", "may not be negative"),
        ("simple: {worker_timeout_s: 1.5}", "not a duration"),
        ('simple: {fallback_match_interval_s: "-1s"}', "not a duration"),
        ("simple: {max_job_retries: true}", "not a count"),
        ('simple: {supported_platform_properties: {a: "most"}}', "cannot be 'most'"),
        ('simple: {experimental_backend: {redis: {redis_store: "S"}}}', "S is not a Redis"),
        ('simple: {experimental_backend: "redis"}', "names no backend"),
        ("simple: []", "must be a mapping"),
        ("simple: {}, grpc: {}", "has 2 kinds"),
        ("simpel: {}", "did you mean `simple`"),
        ('cache_lookup: {ac_store: "T", scheduler: {simple: {}}}', "there is no store T"),
        ('cache_lookup: {ac_store: "S"}', "no `scheduler` within it"),
        ("property_modifier: {modifications: [{}], scheduler: {simple: {}}}", "one modification"),
        ('grpc: {endpoint: {address: "grpc://h:1"}}', "Prefect deployment on a work pool"),
        ("simple: {,}", ":4: not valid JSON5"),
        ("simple: {},\nsimple: {}", ":5: .*Duplicate key"),
    ],
)
def test_errors_name_the_line_and_the_fix(variant, message, tmp_path):
    (path := tmp_path / "s.json5").write_text(one(variant))

    with pytest.raises(InputError, match=message):
        validate_file(path)


@pytest.mark.parametrize(
    ("worker", "message"),
    [
        ('{namespace: "${UNSET_T:-}"}', "`namespace` is empty"),
        ("{selector: {}}", "`selector` is empty"),
        ('{namespace: "a", selector: "b=c"}', "remove one"),
        ('{namespace: "Not One"}', "not the name of a namespace"),
        ('{properties: {memory: "16Gi"}}', "memory is a `minimum`, and is '16Gi'"),
    ],
)
def test_a_worker_that_may_not_mean_what_it_says_is_refused(worker, message):
    simple = '{supported_platform_properties: {memory: "minimum"}}'

    with pytest.raises(InputError, match=message):
        read_schedulers(f'{{workers: [{worker}], schedulers: [{{name: "a", simple: {simple}}}]}}')


def test_a_field_with_no_meaning_here_warns_by_name():
    endpoint = '{address: "trial/p", http2_keepalive_interval_s: 9, tls_config: {}}'

    warnings = "".join(read_schedulers(one(f"grpc: {{endpoint: {endpoint}}}")).warnings)

    assert "`http2_keepalive_interval_s` has no effect" in warnings
    assert "`tls_config` has no effect" in warnings


def test_pasted_text_sees_neither_files_nor_variables():
    with pytest.raises(InputError) as refusal:
        read_schedulers(EVERYTHING, pasted=True)

    assert "may not name a file" in str(refusal.value)
    assert "PASSWORD is not set" in str(refusal.value)


UNITS = {"ms": 0.001, "s": 1, "secs": 1, "m": 60, "hr": 3600, "d": 86400, "M": 2630016}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from([*UNITS])), min_size=1), st.data())
def test_a_duration_is_the_sum_of_its_terms_in_whole_seconds(terms, data):
    text = data.draw(st.sampled_from(["", " "])).join(f"{n}{unit}" for n, unit in terms)

    assert duration(text) == sum(round(n * UNITS[unit] * 1000) for n, unit in terms) // 1000


WORDS = st.sampled_from(
    [
        "name",
        "simple",
        "grpc",
        "cache_lookup",
        "property_modifier",
        "historical_resource",
        "scheduler",
        "endpoint",
        "address",
        "modifications",
        "add",
        "remove",
        "ac_store",
        "hints_file",
        "experimental_backend",
        "redis",
        "redis_store",
        "addresses",
        "selector",
        "properties",
        "namespace",
        "worker_timeout_s",
        "retry",
        "supported_platform_properties",
    ]
)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(WORDS, TREES, TREES, TREES)
def test_any_tree_is_read_or_refused_with_a_message(kind, body, workers, stores):
    document = {"schedulers": [{"name": "a", kind: body}], "workers": workers, "stores": stores}
    try:
        assert read_schedulers(document).schedulers
    except InputError as error:
        assert str(error).startswith("<dict>:")  # noqa: PT017
