"""`jsonpath` metrics, and through them the addresses and credentials that all servers share."""

import base64

import pytest

from kubetrial.errors import InputError, TrialFailure
from kubetrial.metrics import Measurement
from tests.metrics.support import service

TOTAL = {"type": "jsonpath", "query": "{.total}"}
SELECTED = TOTAL | {"selector": {"matchLabels": {"app": "web"}}, "path": "stats?all=1"}


def test_value_and_error_come_from_one_reply(place, serve):
    app = serve((200, {"total": "12.5", "spread": 2}))
    metric = TOTAL | {"url": app.url + "/{{ values.cpu }}", "errorQuery": "{.spread}"}
    assert place.measure(metric) == Measurement("latency", 12.5, 2, attempts_remaining=2)
    assert [request.path for request in app.requests] == ["/250"]


def test_a_later_attempt_can_succeed(place, serve):
    app = serve((503, ""), (200, {}), (200, {"total": 1}))
    assert place.measure(TOTAL | {"url": app.url}) == Measurement("latency", 1, None, 0)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, {"total": 0}), "answered 404"),
        ((500, {"error": "out of memory"}), "answered 500 out of memory"),
        ((200, "<html>"), "did not answer in JSON"),
        ((200, {"sum": 1}), '{.total} matches nothing in {"sum": 1}'),
        ((200, '"{\\"total\\": 1}"'), "matches nothing"),
        ((200, {"total": True}), "'true' is not a number"),
    ],
)
def test_a_bad_reply_fails_the_trial_after_three_attempts(place, serve, reply, cause):
    app = serve(reply)
    with pytest.raises(TrialFailure) as failure:
        place.measure(TOTAL | {"url": app.url})
    assert cause in failure.value.message
    assert len(app.requests) == 3


def test_a_silent_application_fails_the_trial(place):
    with pytest.raises(TrialFailure, match="http://web:5000/ is unreachable"):
        place.measure(TOTAL | {"url": "http://web:5000/"})


@pytest.mark.parametrize(("port", "asked"), [("stats", [81]), (81, [81]), (None, [79, 80, 81])])
def test_the_first_port_to_answer_counts(place, serve, port, asked):
    place.known_services = [
        service("db", {"app": "db"}, sql=5432),
        service("web", {"app": "web"}, grpc=79, http=80, stats=81, admin=82),
    ]
    place.routes["web.lab.svc:80"] = serve((404, "")).url
    place.routes["web.lab.svc:81"] = serve((200, {"total": 3})).url
    assert place.measure(SELECTED | {"port": port, "scheme": "https"}).value == 3
    assert place.asked == [f"https://web.lab.svc:{number}/stats?all=1" for number in asked]


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (SELECTED | {"selector": {"matchLabels": {"app": "x"}}}, "no Service in namespace lab"),
        (SELECTED | {"port": "stats"}, "Service web has no TCP port stats"),
        (TOTAL | {"url": "web:5000"}, "not a URL"),
        (TOTAL, "has no address"),
    ],
)
def test_an_impossible_address_stops_the_run(place, metric, cause):
    place.known_services = [service("web", {"app": "web"}, http=80)]
    with pytest.raises(InputError, match=cause):
        place.measure(metric)


def test_headers_and_tokens_are_sent_and_never_shown(place, serve):
    place.secrets = {"token": "bearer-of-news\n", "tenant": "tenant-of-the-flat"}
    app = serve(lambda request: (403, f"refused {request.headers.values()[-3:]}"))
    metric = TOTAL | {
        "url": app.url,
        "bearerToken": {"secretKeyRef": {"name": "api", "key": "token"}},
        "headers": [
            {"name": "X-Scope-OrgID", "valueFrom": {"block": "tenant"}},
            {"name": "X-Api-Key", "value": "written-in-the-file"},
        ],
    }
    with pytest.raises(InputError, match=r"403 refused \['Bearer \*\*\*', '\*\*\*', '\*\*\*'\]"):
        place.measure(metric)
    (request,) = app.requests
    assert request.headers["Authorization"] == "Bearer bearer-of-news"
    assert request.headers["X-Scope-OrgID"] == "tenant-of-the-flat"


def test_a_password_in_the_url_becomes_a_header_and_is_never_shown(place, serve):
    app = serve((500, ""))
    with pytest.raises(TrialFailure) as failure:
        place.measure(TOTAL | {"url": f"http://ann:p%40ss@{app.address}/stats?token=abc"})
    assert f"at {app.url}/stats answered 500." in failure.value.message
    assert app.requests[0].headers["Authorization"][6:] == base64.b64encode(b"ann:p@ss").decode()
    assert place.asked[0] == f"{app.url}/stats?token=abc"


def test_a_header_that_cannot_be_sent_is_named_without_its_value(place):
    headers = [{"name": "X-Key", "value": "two\nlines"}]
    with pytest.raises(InputError, match="'X-Key' cannot be sent") as error:
        place.measure(TOTAL | {"url": "http://web", "headers": headers})
    assert "lines" not in str(error.value)
