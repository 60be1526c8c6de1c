"""No secret reaches the output, a pull request, a report, the store's messages or Prefect."""

import json
import os
import secrets
import stat
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from kubetrial.cli import main
from kubetrial.experiments.tuning.draft import compose
from kubetrial.redaction import opened, redact, remember, tail
from kubetrial.report.changes import changed_fields
from kubetrial.store import PatchOperation
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from tests.delivery.support import live, pair
from tests.support import manifests as m
from tests.support.browser import chromium
from tests.support.command import kubetrial, trials
from tests.workloads.support import service, workload

ECHO = """
mkdir -p /tmp/www/cgi-bin && cd /tmp/www
cat > cgi-bin/work <<END
#!/bin/sh
printf 'HTTP/1.1 500 Broken\\r\\n\\r\\n'
echo "no connection with $FROM_SECRET or $DB_PASSWORD for \\$HTTP_X_CLIENT at \\$QUERY_STRING"
END
chmod +x cgi-bin/work && exec httpd -f -p 8080
"""


@pytest.fixture
def secret():
    return f"s{secrets.token_hex(5)}"


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach http://prometheus/api?token={}&query=up",
        "GET /a?x=1&api_key={}",
        "postgres://app:{}@db/shop",
        "-Djavax.net.ssl.keyStorePassword={} -Xmx1g",
        'DB_PASS="a {}"',
        '{{"clientSecret": "{}"}}',
        "Authorization: Bearer {}",
        "redis-server --requirepass {}",
        "  password: {}",
        "sig={}",
    ],
)
def test_what_is_labelled_as_secret_is_masked_without_being_known(text, secret):
    assert secret not in tail(text.format(secret))


@pytest.mark.parametrize(
    "text",
    [
        "use postgresql://USER:PASSWORD@HOST/DATABASE",
        "--env TOKEN=secret:login/token",
        "cannot read Secret shop/login: forbidden",
        "the token has expired; pass --yes",
        "-XX:MaxRAMPercentage=75 max_tokens=512 passes=3 author=me key_buffer_size=16M",
        "pod orders-7d9c8b6f5d-x2x9z: -XX:+UseG1GC -XX:G1HeapRegionSize=16m",
        "PASSWORD=$(DB_PASSWORD)",
    ],
)
def test_ordinary_text_stays(text):
    assert tail(text) == text


def test_a_known_secret_is_masked_however_it_is_quoted_or_cut_off(secret):
    value = remember(f'{secret}/"é {secret}')

    for echoed in (quote(value, safe=""), json.dumps(value), value[:-3]):
        assert secret not in redact(f"got {echoed}")


def test_a_secrets_user_and_database_do_not_garble_names(secret):
    opened({"stringData": {"username": "orders-db", "password": secret}})

    assert redact(f"orders-db refused {secret}") == "orders-db refused ***"


def test_credentials_among_the_loads_options_are_masked(secret):
    WorkloadOptions(
        path=f"/a?api_key={secret}1",
        header=(f"X-Client: {secret}2", "Accept: application/json"),
        env=(f"API_TOKEN={secret}3", "STAGE=staging-eu"),
        body=f'{{"password": "{secret}4"}}',
    )

    said = " ".join(f"{secret}{number}" for number in range(1, 5))
    assert redact(f"{said} application/json staging-eu") == (
        "*** *** *** *** application/json staging-eu"
    )


def test_a_pull_request_shows_the_changed_words_and_no_credential(secret):
    def variables(heap, version):
        values = {
            "JAVA_OPTS": f"-Xmx{heap} -Dkeys={secret} -DkeyStorePassword={secret}{version}",
            "DB_PASSWORD": f"{secret}{version}",
            "DATABASE_URL": f"postgres://app:{secret}@db-{version}/shop",
            "HOOK": f"https://hooks.example.com/aB3dE5fG7hI9jK1lM{version}{secret}",
        }
        return [{"name": name, "value": value} for name, value in values.items()]

    before = {"env": variables("1g", 1), "args": ["--password", f"{secret}1", "--workers", "8"]}
    web = live([m.workload(container=before)], "Deployment")
    after = {"env": variables("256m", 2), "args": ["--password", f"{secret}2", "--workers", "2"]}

    rows = {row[1]: row[2:] for row in changed_fields(*pair(web, **after))}

    assert secret not in str(rows)
    assert rows["containers[web].env[DB_PASSWORD].value"] == ["***", "***"]
    assert rows["containers[web].env[JAVA_OPTS].value"][1] == "-Xmx256m -DkeyStorePassword=***"
    assert rows["containers[web].env[DATABASE_URL].value"][1] == "postgres://app:***@db-2/shop"
    assert rows["containers[web].args"][1] == "--password *** --workers 2"


@pytest.mark.parametrize(
    "option",
    [
        "--header=Authorization: Bearer {}",
        "--header=X-Client: {}",
        "--env=API_TOKEN={}",
        "--path=/a?api_key={}",
        "--prometheus=http://127.0.0.1:9/?token={}",
    ],
)
def test_a_schedule_that_would_store_a_credential_is_refused(option, secret, kube, capsys):
    code = main(["tune", "--top=1", "--schedule=7d", option.format(secret)])

    said = capsys.readouterr().err
    assert (code, secret in said) == (2, False)
    assert "Prefect would store" in said


def test_a_verdict_names_the_loads_variables_but_not_their_secrets(secret):
    options = WorkloadOptions(path="/a", env=("USERS=50", f"API_TOKEN={secret}"))

    drafted = compose(Workload(workload(), [service()]), options, copy=True)

    conditions = drafted.experiment().spec.scope.conditions
    assert "The load had the variables USERS=50, API_TOKEN=***." in conditions


def test_a_trials_stored_patch_has_its_setting_but_no_credential(secret):
    env = [
        {"name": "JAVA_OPTS", "value": f"-Xmx64m -DkeyStorePassword={secret}"},
        {"name": "DB_PASSWORD", "value": secret},
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "word"}}},
    ]
    stored = {"targetRef": {}, "patchType": "merge", "attemptsRemaining": 0, "wait": True}

    options, password, reference = PatchOperation.model_validate(stored | {"data": env}).data

    assert (options["value"], password["value"]) == ("-Xmx64m -DkeyStorePassword=***", "***")
    assert reference == env[2]


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_what_a_failing_service_echoes_is_masked_everywhere(kube, secret, tmp_path):
    reference = {"secretKeyRef": {"name": "login", "key": "word"}}
    env = [
        {"name": "FROM_SECRET", "valueFrom": reference},
        {"name": "DB_PASSWORD", "value": f"{secret}-plain"},
    ]
    resources = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "32Mi"}}
    web = m.workload(container={"command": ["sh", "-c", ECHO], "env": env, "resources": resources})
    kube.apply(m.core("Secret", "login", stringData={"word": f"{secret}-kept"}), web, m.service())
    load = [f"--path=/cgi-bin/work?api_key={secret}-path", f"--header=X-Client: {secret}-header"]
    load += ["--duration=2", "--env=WARM_UP_SECONDS=2"]

    done = kubetrial("check", "deploy/web", "-n", kube.namespace, "--set=cpu=5m", *load, code=1)
    kubetrial("report", "web-check", "-o", tmp_path / "report.html")

    stored = json.dumps(trials("web-check"))
    assert "no connection with *** or *** for *** at api_key=***" in done.stderr
    shown = [done.stdout, done.stderr, stored, (tmp_path / "report.html").read_text()]
    shown.append(kubetrial("report", "web-check", "--json").stdout)
    assert [secret in text for text in shown] == [False] * 5
    for file in Path(os.environ["KUBETRIAL_HOME"], "prefect").glob("prefect.db*"):
        assert secret.encode() not in file.read_bytes()


def test_the_embedded_server_has_a_password_that_only_its_user_can_read(prefect):
    flows = f"{prefect.url}/api/flows/filter"
    folder = Path(os.environ["KUBETRIAL_HOME"], "prefect")
    login = tuple((folder / "password").read_text().split(":"))

    assert httpx.post(flows, trust_env=False).status_code == 401
    assert httpx.post(flows, auth=login, trust_env=False).status_code == 200
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert login[1] not in prefect.how_to_open(on_terminal=False)
    assert kubetrial("schedules", PREFECT_API_AUTH_STRING="").returncode == 0


def test_the_printed_link_opens_the_ui_with_no_typing(prefect):
    with chromium() as browser:
        page = browser.new_page()
        page.route(lambda url: not url.startswith(prefect.url), lambda route: route.abort())

        with page.expect_response(lambda r: "/api/flow_runs/" in r.url and r.ok, timeout=90_000):
            page.goto(prefect.how_to_open(on_terminal=True))

        assert "#" not in page.url
