"""What every log format must do, and the files and streams in which logs come."""

import gzip
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.errors import InputError
from kubetrial.loads.replay.destination import Destination, only_for, without_outgoing
from kubetrial.loads.replay.formats import FORMATS, Body, LoggedRequest, Unused, parse_line
from kubetrial.loads.replay.logs import entries_in_files
from tests.loads.replay import logs
from tests.loads.replay.logs import ADDRESS, START, WRITERS, Hit, entries_of

HITS = [
    Hit(START + 1, "GET", "/products/7?colour=dark%20red&size=2", 200, 1234, 250),
    Hit(START, "POST", "/orders", 503, 17, 3),
]
WEB = Destination("shop", ["web"])


def having(field):
    names = [name for name, writer in WRITERS.items() if field in writer.has]
    return pytest.mark.parametrize("writer", [WRITERS[name] for name in names], ids=names)


every_writer = having("")
LINE_WRITERS = [name for name, writer in WRITERS.items() if writer.line]


def requests_in(entries):
    return [entry for entry in entries if isinstance(entry, LoggedRequest)]


def test_every_format_has_a_writer_here():
    assert {writer.format for writer in WRITERS.values()} == {each.name for each in FORMATS}


@every_writer
def test_a_request_is_read_with_all_that_its_format_has(writer):
    requests = requests_in(entries_of(writer(HITS)))

    assert [request[:4] for request in requests] == [hit[:4] for hit in HITS]
    for request, hit in zip(requests, HITS, strict=True):
        assert request.response_bytes == (hit.size if "size" in writer.has else 0)
        seconds = pytest.approx(hit.milliseconds / 1000) if "duration" in writer.has else None
        assert request.seconds == seconds


@every_writer
def test_nothing_about_the_client_is_kept(writer):
    kept = repr(entries_of(writer(HITS)))

    assert not any(text in kept for text in (ADDRESS, "Firefox", "ann", "session"))


@having("agent")
def test_a_probe_is_known_by_its_user_agent(writer):
    entries = entries_of(writer([Hit(agent="kube-probe/1.34"), Hit()]))

    assert [entry.is_probe for entry in entries] == [True, False]


@every_writer
def test_a_request_that_is_no_http_is_counted_as_such(writer):
    entries = entries_of(writer([Hit(method="CONNECT"), Hit()]))

    assert entries[-2] == Unused.MALFORMED


@having("service")
def test_requests_for_other_services_are_left_out(writer):
    hits = [Hit(service="webhooks"), Hit(target="/ours"), Hit(service="cart")]

    entries = list(only_for(WEB, entries_of(writer(hits))))

    assert [request.target for request in requests_in(entries)] == ["/ours"]
    assert entries.count(Unused.OTHER_SERVICE) == 2


@pytest.mark.parametrize("name", LINE_WRITERS)
@pytest.mark.parametrize(
    "prefix",
    ["[pod/web-5d4f/app] ", "web-5d4f app ", "2025-01-02T10:00:01.000000000Z stdout F ", "web  | "],
)
def test_prefixes_and_other_output_change_nothing(name, prefix):
    line = WRITERS[name].line(HITS[0])
    noise = ["Listening on :80", "", '{"level": "info", "status": "ready"}', '  File "a.py" {']

    entries = entries_of("\r\n".join([*noise, prefix + line]))

    assert entries == [*[Unused.OTHER_OUTPUT] * 3, parse_line(line)]


@pytest.mark.parametrize("name", LINE_WRITERS)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(start=st.integers(0, 400), length=st.integers(0, 30), inserted=st.text(max_size=6))
def test_a_damaged_line_is_a_request_or_is_unused(name, start, length, inserted):
    line = WRITERS[name].line(HITS[0])

    entry = parse_line(line[:start] + inserted + line[start + length :])

    assert isinstance(entry, Unused) or entry.target.startswith("/")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (  # Gitea
            "2025/01/02 10:00:00 access_log.go:91:log() [I] 10.1.0.1 - - [02/Jan/2025:10:00:00 "
            '+0000] "GET /boss/lib HTTP/1.1" 200 9 "" "git/2.39"',
            (START, "GET", "/boss/lib", 200),
        ),
        ('[02/Jan/2025 10:00:00] "GET /django HTTP/1.1" 302 0', (START, "GET", "/django", 302)),
        (
            'a - - [02/Jan/2025:11:00:00 +0100] "GET /a\\"b c" 200 -',
            (START, "GET", '/a\\"b c', 200),
        ),
        (
            'a - - [2025-01-02T10:00:00+00:00] "GET http://me:pw@other.example/a HTTP/1.1" 404 1',
            (START, "GET", "/a", 404),
        ),
    ],
)
def test_other_programs_spellings_of_the_common_format(line, expected):
    assert parse_line(line)[:4] == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('a - - [02/Jan/2025:10:00:00 +0000] "\\x16\\x03\\x01" 400 484 "-" "-"', Unused.MALFORMED),
        ('a - - [02/Jan/2025:10:00:00 +0000] "OPTIONS * HTTP/1.0" 200 1', Unused.PROBE),
        ('a - - [32/Jan/2025:10:00:00 +0000] "GET / HTTP/1.0" 200 1', Unused.NO_TIME),
        (logs.ingress_nginx(Hit()).replace("shop-web-80", ""), Unused.NOT_FORWARDED),
        (logs.traefik(Hit()).replace("http://10.1.0.5:8080", "-"), Unused.NOT_FORWARDED),
        ('{"method": "GET", "url": "/", "status": "started", "time": 1}', Unused.OTHER_OUTPUT),
    ],
)
def test_why_a_line_is_unused(line, reason):
    assert parse_line(line) == reason


def test_a_duration_in_an_unknown_unit_is_not_guessed():
    line = '{"time": 1735812000, "method": "GET", "url": "/", "status": 200, "duration": %s}'

    assert parse_line(line % "12").seconds is None
    assert parse_line(line % '"12ms"').seconds == pytest.approx(0.012)


def test_a_line_that_was_copied_from_a_page_or_a_list_reads_the_same():
    text, record = logs.istio(HITS[0]), logs.istio_json(HITS[0])

    assert parse_line(text.replace(" ", "\xa0")) == parse_line(text)
    assert parse_line(f"{record},") == parse_line(record)


def test_a_har_has_the_bodies_of_forms_and_of_text():
    form = {"mimeType": "application/x-www-form-urlencoded", "params": [{"name": "a b"}]}
    text = {"mimeType": "application/json", "text": "{}"}

    bodies = [entries_of(logs.har(HITS, posted))[1].body for posted in (form, text)]

    assert bodies == [Body(form["mimeType"], "a+b="), Body("application/json", "{}")]


def test_a_log_from_another_namespace_is_used_if_one_name_is_like_the_service():
    entries = entries_of(WRITERS["istio"]([Hit(service="cart"), Hit(target="/ours")]))

    ours = requests_in(only_for(Destination("staging", ["web"]), entries))

    assert [request.target for request in ours] == ["/ours"]


def test_a_log_for_several_unknown_hosts_is_refused_until_one_is_named():
    entries = entries_of(WRITERS["har"]([Hit(service="cdn"), Hit(target="/ours", service="www")]))

    with pytest.raises(InputError, match=r"cdn\.example\.com, www\.example\.com.*--header 'Host"):
        list(only_for(WEB, entries))
    named = Destination("shop", ["web"], hosts=["www.example.com"])
    assert [request.target for request in requests_in(only_for(named, entries))] == ["/ours"]


def test_a_service_that_first_appears_late_is_not_mixed_with_the_one_before():
    other, ours = entries_of(WRITERS["ingress-nginx"]([Hit(service="cart"), Hit()]))
    unknown = other._replace(upstream="backend")

    assert requests_in(only_for(WEB, [*[other] * 20_000, ours])) == [ours]
    with pytest.raises(InputError, match="backend, shop-web-80"):
        list(only_for(WEB, [*[unknown] * 20_000, ours]))


def hits_for(*hosts):
    return [LoggedRequest(START, "GET", "/", 200, host=host) for host in hosts]


def test_requests_for_a_public_host_are_not_dropped_for_those_from_within_the_cluster():
    entries = hits_for("www.example.com", "www.example.com", "web.shop:80", "cart.shop")

    with pytest.raises(InputError, match=r"--header 'Host: www\.example\.com'"):
        list(only_for(WEB, entries))
    named = Destination("shop", ["web"], hosts=["www.example.com"])
    assert len(requests_in(only_for(named, entries))) == 3


def test_the_wildcard_of_an_ingress_stands_for_one_label():
    hosts = ["example.com", "a.example.com", "B.example.com:443", "a.b.example.com", "example.org"]
    tenants = Destination("shop", ["web"], hosts=["example.com", "*.example.com"])

    ours = requests_in(only_for(tenants, hits_for(*hosts)))

    assert [request.host for request in ours] == hosts[:3]


def test_a_scanners_host_raises_no_doubt():
    entries = hits_for(*["web.shop"] * 50, "scanned.example.com")

    assert len(requests_in(only_for(WEB, entries))) == 50


@pytest.mark.parametrize("name", ["istio", "ingress-nginx"])
def test_the_log_of_another_service_is_refused(name):
    entries = entries_of(WRITERS[name]([Hit(service="cart")]))

    with pytest.raises(InputError, match=r"requests for \S*cart.* Service web") as refusal:
        list(only_for(WEB, entries))
    assert "--header" not in str(refusal.value)


def test_a_har_keeps_its_bodies_beside_a_log_that_names_the_service():
    logged = entries_of(WRITERS["ingress-nginx"]([Hit(), Hit(service="cart")]))
    recorded = entries_of(logs.har(HITS, {"mimeType": "application/json", "text": "{}"}))

    ours = requests_in(only_for(WEB, [*logged, *recorded]))

    assert len(ours) == 3
    assert Body("application/json", "{}") in [request.body for request in ours]


def test_a_sidecars_outgoing_requests_are_left_out():
    incoming, outgoing = (
        parse_line(logs.istio_json(Hit())),
        parse_line(logs.istio(Hit(service="db"))),
    )

    assert list(without_outgoing(WEB, [incoming, outgoing])) == [incoming, Unused.OTHER_SERVICE]


@pytest.mark.parametrize("name", ["combined", "table", "har"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, encoding, pack):
    text = WRITERS[name](HITS)
    (tmp_path / "log").write_bytes(pack(text.replace("\n", "\r\n").encode(encoding)))

    assert list(entries_in_files([str(tmp_path / "log")])) == entries_of(text)


@pytest.mark.slow
def test_several_files_and_standard_input_are_read_in_turn(tmp_path):
    (tmp_path / "a").write_text(WRITERS["alb"](HITS))
    (tmp_path / "empty").touch()
    program = (
        "from kubetrial.loads.replay.logs import entries_in_files as read; import sys;"
        "print(*(request.status for request in read(sys.argv[1:])))"
    )

    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "a", tmp_path / "empty", "-"],
        input=gzip.compress(WRITERS["caddy"]([Hit(status=418)]).encode()),
        capture_output=True,
        check=True,
    )

    assert done.stdout.split() == [b"200", b"503", b"418"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "No such file"),
        (b"10.0.0.1 asked for /a?token=abc", r"known format .* `\*\*\* asked for /\*\*\*`"),
        (b"pc7.office.example.org asked for /a", r"`\*\*\* asked for /\*\*\*`"),
        (b"key dGhpcyBpcyBhIHNlY3JldA== was used", r"`key \*\*\* was used`"),
        (b"PK\x03\x04\x14\x00", "zip archive; unpack it"),
        (b'[\n  {\n    "status": 200\n  }\n]', "one JSON list.*jq -c"),
        (b'INFO: 1.2.3.4:5 - "GET / HTTP/1.1" 200 OK', "no time.*--timestamps"),
        (gzip.compress(WRITERS["combined"](HITS).encode())[:-12], "cut or damaged"),
        (logs.har(HITS).encode()[:-9], r"line \d+ of this HAR is not JSON"),
        (bytes(range(256)) * 9, "known format"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, content, problem):
    if content:
        (tmp_path / "log").write_bytes(content)

    with pytest.raises(InputError, match=f"{tmp_path}/log: .*{problem}"):
        list(entries_in_files([str(tmp_path / "log")]))


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        (
            "2025/03/04 10:00:00 jdoe 2001:db8::7 GET /users/frank 200 Bearer 3abc sid=qwerty",
            "2025/03/04 10:00:00 *** *** GET /*** 200 *** *** sid=***",
        ),
        (
            '{"when": "2025-03-04T10:00:00Z", "user": "Jane Doe", "target": "/users/frank"}',
            '{"when": "2025-03-04T10:00:00Z", "user": "*** ***", "target": "/***"}',
        ),
    ],
)
def test_a_sample_line_shows_its_form_and_none_of_its_values(tmp_path, line, shape):
    (tmp_path / "log").write_text(line)

    with pytest.raises(InputError) as refusal:
        list(entries_in_files([str(tmp_path / "log")]))

    assert f"`{shape}`" in str(refusal.value)
