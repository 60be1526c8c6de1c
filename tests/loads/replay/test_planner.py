"""From a log to a load: its routes, its mix, its rate, and what it leaves out."""

import json
import random
from collections import Counter
from itertools import product
from string import ascii_lowercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.errors import InputError
from kubetrial.loads.replay.formats import Body, LoggedRequest, Unused
from kubetrial.loads.replay.openapi import OpenApi
from kubetrial.loads.replay.planner import apportion, plan_replay
from kubetrial.loads.replay.routes import MOST_ROUTES
from kubetrial.loads.replay.traffic import summarize
from tests.loads.replay import logs
from tests.loads.replay.logs import START, WRITERS, Hit, entries_of, shop, traffic_of

WORDS = ["".join(letters) for letters in product(ascii_lowercase, repeat=3)]
ORDER = {"content": {"application/json": {"example": {"product": 7}}}}
API = OpenApi({"paths": {"/orders": {"post": {"requestBody": ORDER}}}})


def sent(plan, part):
    return [plan.requests[place] for place in getattr(plan, part)]


def names(*targets, **options):
    traffic = traffic_of([Hit(target=target) for target in targets], **options)
    return {route.name.removeprefix("GET ") for route in traffic.routes}


@pytest.mark.parametrize(
    ("target", "pattern"),
    [
        ("/api/v1/orders/1234/lineItems?token=abc", "/api/v1/orders/{id}/lineItems"),
        ("/files/550e8400-e29b-41d4-a716-446655440000.pdf", "/files/{id}.pdf"),
        ("/mail/ann@example.com/", "/mail/{id}/"),
        ("/mail/ann.smith", "/mail/{id}"),
        ("/confirm/aKxPqRzTwYbN", "/confirm/{id}"),
        ("/users/annsmith/orders", "/users/{id}/orders"),
        ("/files/jane-doe-passport.pdf", "/files/{id}.pdf"),
        ("/t/deadbeefcafe", "/t/{id}"),
        ("/orders/export.csv", "/orders/export.csv"),
        ("/user/login", "/user/login"),
        ("/wp-admin/admin-ajax.php", "/wp-admin/admin-ajax.php"),
        ("/wiki/Z%C3%BCrich", "/wiki/{id}"),
        ("/a/b/c/d/e/f/g/h/i/j/k", "/a/b/c/d/e/f/g/h/*"),
    ],
)
def test_a_route_is_named_without_its_values(target, pattern):
    assert names(target) == {pattern}


def test_words_are_values_where_there_are_many_or_they_lead_on_alike():
    articles = [f"/blog/{word}" for word in WORDS[:60]]
    carts = [f"/{word}/cart" for word in WORDS[:5]]

    assert names(*articles, *carts, "/export") == {"/blog/{id}", "/{id}/cart", "/export"}


def test_an_openapi_files_paths_say_which_words_are_values():
    templates = ["/repos/{owner}/issues", "/repos/search"]

    found = names("/repos/ann/issues", "/repos/search", templates=templates)

    assert found == {"/repos/{id}/issues", "/repos/search"}


def test_a_word_that_is_a_value_in_one_route_is_hidden_in_all():
    targets = ("/api/repos/ann/notes", "/ann/notes.git/info", "/users/bob", "/by/bob")

    found = names(*targets, templates=["/api/repos/{owner}/{repo}"])

    assert found == {"/api/repos/{id}/{id}", "/{id}/{id}.git/info", "/users/{id}", "/by/{id}"}


@pytest.mark.slow
def test_a_tree_of_files_is_merged_before_the_features_are():
    files = [f"/src/main/{a}/{b}/{c}.md" for a, b, c in product(WORDS[:31], repeat=3)]
    features = [f"/api/{word}" for word in WORDS[:30]]

    traffic = summarize(LoggedRequest(START, "GET", path, 200) for path in (*features, *files))

    assert len(traffic.routes) <= MOST_ROUTES
    assert {f"GET {feature}" for feature in features} <= {route.name for route in traffic.routes}
    assert traffic.requests == len(files) + len(features)
    assert traffic.distinct_urls == pytest.approx(traffic.requests, rel=0.05)


def test_every_line_is_accounted_for():
    hits = [
        Hit(target="/products/9", status=404),
        Hit(target="/products/1"),
        *[Hit(target="/.env", status=404)] * 3,
        *[Hit(target="/healthz", agent="kube-probe/1.34")] * 2,
    ]

    traffic = summarize(entries_of(f"Starting\n{WRITERS['combined'](hits)}"))

    assert traffic.account == (
        "2 of 8 lines were used, leaving out 3 for routes that were always refused, as scanners' "
        "are; 2 from probes; 1 of other output"
    )


def test_with_no_user_agents_a_probe_is_known_by_its_path_unless_that_is_the_root():
    hits = [Hit(target="/healthz"), Hit(target="/")]

    assert traffic_of(hits, "common", probe_paths=["/healthz", "/"]).unused == {Unused.PROBE: 1}
    assert not traffic_of(hits, "combined", probe_paths=["/healthz", "/"]).unused


def test_the_load_has_the_mix_of_the_log():
    plan = plan_replay(traffic_of(shop()), may_write=True, api=API)

    logged = {route.name: route.requests / 10 for route in plan.logged.routes}
    assert Counter(r.route for r in sent(plan, "measured")) == pytest.approx(logged, abs=1)
    assert logged.keys() == {"GET /products/{id}", "GET /search", "POST /orders"}


def test_the_load_has_the_busiest_period_second_by_second_and_no_scanners_burst():
    rush = [20, 90, 0, 35, 60]
    hits = [Hit(START + second) for second in range(0, 9000, 3) if not 3590 < second < 3610]
    for second, count in enumerate(rush, START + 3598):  # across the turn of an hour
        hits += [Hit(second)] * count
    hits += [Hit(START + 50, target="/wp-login.php", status=404)] * 500

    plan = plan_replay(traffic_of(hits), seconds=5)

    assert (plan.start, list(plan.per_second)) == (START + 3598, rush)


def test_the_requests_of_each_minute_are_known():
    hits = [Hit(START + 59), Hit(START), Hit(START + 86_400)]

    assert traffic_of(hits).per_minute() == {START: 2, START + 86_400: 1}


def test_a_rare_route_and_a_routes_heaviest_requests_are_sent_but_not_timed():
    rare = [
        Hit(target="/export?year=2024"),
        Hit(target="/products/large", size=10**7),
        Hit(target="/products/900", size=10**7),
        Hit(target="/products/901", milliseconds=40_000),
        Hit(target="/products/902", status=500, size=10**8),
    ]

    plan = plan_replay(traffic_of([*shop(), *rare]))

    tour = {request.target: request.timeout for request in sent(plan, "tour")}
    assert tour.keys() >= {hit.target for hit in rare[:4]}
    assert tour["/products/901"] == 120
    assert "GET /export" not in {request.route for request in sent(plan, "measured")}


def test_caches_are_filled_with_the_logs_urls_and_popular_ones_stay_popular():
    hits = [*shop(), *(Hit(START + second / 10, target="/products/1") for second in range(3000))]

    plan = plan_replay(traffic_of(hits))

    assert plan.logged.sent_urls == plan.logged.distinct_urls > 500
    assert len(set(plan.fill)) == len(plan.fill)
    targets = Counter(request.target for request in sent(plan, "measured"))
    assert targets["/products/1"] / targets.total() == pytest.approx(3000 / 5700, abs=0.06)


def test_the_same_requests_give_the_same_load_in_any_order():
    hits = [*shop(60), *(Hit(target=f"/blog/{word}/{word[0]}") for word in WORDS[::200])]
    shuffled = random.Random(1).sample(hits, len(hits))

    assert plan_replay(traffic_of(shuffled)) == plan_replay(traffic_of(hits))


def test_a_log_too_long_to_keep_is_sampled_evenly():
    padding = "x" * 2000
    requests = [
        LoggedRequest(START + number / 10, "GET", f"/a/{number}?{padding}", 200)
        for number in range(12_000)
    ]

    (sample,) = summarize(requests).samples

    assert 2000 < len(sample) < 4000
    early = sum(request.time < START + 600 for request in sample)
    assert early / len(sample) == pytest.approx(0.5, abs=0.04)
    assert summarize(reversed(requests)).samples == [sample]


@pytest.mark.parametrize(
    ("every", "seconds", "requests", "is_raised"),
    [(0.25, 30, 120, False), (0.5, 60, 120, False), (4, 120, 30, False), (100, 120, 20, True)],
)
def test_a_quiet_log_gets_a_longer_trial_before_it_gets_more_requests(
    every, seconds, requests, is_raised
):
    plan = plan_replay(traffic_of([Hit(START + 1 + every * number) for number in range(600)]))

    assert (plan.seconds, sum(plan.per_second), plan.is_raised) == (seconds, requests, is_raised)
    assert max(plan.per_second) <= 4


def test_a_log_shorter_than_the_trial_is_repeated():
    plan = plan_replay(traffic_of([*[Hit()] * 9, Hit(START + 1)]), seconds=5)

    assert plan.per_second == (9, 1, 9, 1, 9)


@pytest.mark.parametrize(
    ("options", "omitted"),
    [({"api": API}, "OpenSandbox"), ({"may_write": True}, "NoBody")],
)
def test_writes_that_cannot_be_sent_are_left_out_and_the_reads_keep_their_rate(options, omitted):
    plan = plan_replay(traffic_of(shop()), **options)

    assert {request.method for request in plan.requests} == {"GET"}
    assert {r.name: r.omitted for r in plan.logged.routes if r.omitted} == {"POST /orders": omitted}
    assert plan.rate == pytest.approx(9, abs=0.2)


def test_a_har_gives_its_bodies_to_the_logs_writes():
    recorded = logs.har([Hit(method="PUT", target="/carts/1")], {"mimeType": "a/b", "text": "hi"})
    written = WRITERS["combined"]([Hit(START + n, "PUT", f"/carts/{n}") for n in range(2, 200)])

    plan = plan_replay(summarize(entries_of(recorded) + entries_of(written)), may_write=True)

    assert {plan.bodies[request.body] for request in plan.requests} == {Body("a/b", "hi")}
    assert len({request.target for request in plan.requests}) > 100


def test_a_logs_escapes_are_undone_and_the_url_is_valid():
    plan = plan_replay(traffic_of([Hit(target="/a?q=\\x22caf\\xC3\\xA9\\x22 100%&é#")]))

    assert plan.requests[0].target == "/a?q=%22caf%C3%A9%22%20100%25&%C3%A9%23"


@pytest.mark.parametrize(
    ("hits", "problem"),
    [
        ([Hit(status=401)], "no request to replay: 0 of 1 lines"),
        ([Hit(method="POST")], "such as POST /; logs have no bodies.*--openapi"),
        ([Hit(status=101)], "WebSockets"),
        ([Hit(START + 60 * minute) for minute in range(30)], "whole minutes"),
    ],
)
def test_a_log_that_gives_no_load_is_refused(hits, problem):
    with pytest.raises(InputError, match=problem):
        plan_replay(traffic_of(hits), may_write=True)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.lists(st.integers(0, 10**7), min_size=1).filter(any))
def test_shares_add_up_and_are_within_one_of_their_due(total, weights):
    shares = apportion(total, weights)

    assert sum(shares) == total
    assert shares == pytest.approx([total * weight / sum(weights) for weight in weights], abs=1)


def json_body(schema):
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


SCHEMAS = {
    "Order": {
        "required": ["id", "note", "lines"],
        "properties": {
            "id": {"type": "integer", "readOnly": True},
            "note": {"type": "string"},
            "gift": {"type": "boolean"},
            "currency": {"type": "string", "example": "EUR"},
            "lines": {"type": "array", "items": {"type": "string", "enum": ["tea"]}},
        },
    },
    "Loop": {"required": ["next"], "properties": {"next": {"$ref": "#/definitions/Loop"}}},
}
BUILT = Body("application/json", '{"note": "kubetrial", "currency": "EUR", "lines": ["tea"]}')
FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        (json_body({"$ref": "#/definitions/Order"}), BUILT),
        (json_body({"allOf": [{"$ref": "#/definitions/Order"}]}), BUILT),
        ({"parameters": [{"in": "body", "schema": {"$ref": "#/definitions/Order"}}]}, BUILT),
        (
            {"requestBody": {"content": {FORM: {"examples": {"one": {"value": {"a": 1}}}}}}},
            Body(FORM, "a=1"),
        ),
        ({}, Body("", "")),
        ({"parameters": [{"in": "formData", "name": "f", "type": "file", "required": True}]}, None),
        (json_body({"$ref": "#/definitions/Loop"}), None),
        (json_body({"$ref": "https://example.invalid/order.json"}), None),
        ({"requestBody": {"content": ["nonsense"]}}, None),
    ],
)
def test_the_body_that_an_openapi_file_gives(tmp_path, operation, body):
    paths = {"/carts/{cart}/orders": {"post": operation}}
    servers = [{"url": "https://example.com/v2/"}]
    document = {"servers": servers, "paths": paths, "definitions": SCHEMAS}
    (tmp_path / "api.json").write_text(json.dumps(document))

    api = OpenApi.read(str(tmp_path / "api.json"))

    assert api.body_for("POST", "/v2/carts/7/orders") == body
    assert api.body_for("PUT", "/v2/carts/7/orders") is None


def test_a_file_that_is_not_openapi_is_named(tmp_path):
    (tmp_path / "api.yaml").write_text("kind: Pod")

    with pytest.raises(InputError, match=r"api\.yaml: .* no `paths`"):
        OpenApi.read(str(tmp_path / "api.yaml"))


@pytest.mark.parametrize(("variables", "unreported"), [({}, 40), ({"WARM_UP_SECONDS": "25"}, 100)])
def test_the_warm_ups_requests_count_among_those_that_take_cpu(variables, unreported):
    four_a_second = (LoggedRequest(START + n // 4, "GET", "/", 200) for n in range(400))

    plan = plan_replay(summarize(four_a_second), variables=variables)

    assert plan.logged.untimed_requests == len(plan.fill) + unreported
