"""Finding hosts, addresses and logins in a pod's settings, and in its table of sockets."""

import base64
import random

import pytest

from kubetrial.kube.client.transport import ApiError
from kubetrial.spec.sandbox import Destination
from kubetrial.trials.cluster.sandbox.settings import Login, PodSettings
from kubetrial.workloads.dependencies import connections_in


def settings_of(text, **container):
    """Those of a pod that mounts a Secret with this file."""
    secret = {"data": {"app.conf": base64.b64encode(text.encode()).decode()}}
    volumes = [] if container else [{"name": "conf", "secret": {"secretName": "conf"}}]
    spec = {"containers": [{"name": "app", **container}], "volumes": volumes}
    return PodSettings.read(spec, "shop", lambda ref: secret)


def hosts_in(settings):
    return {str(mention.destination) for mention in settings.mentions() if mention.is_certain}


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("url = postgresql+psycopg://app:p%40ss@db/orders", {"db:5432"}),
        ("jdbc:mysql://db.data.svc:3307/orders?ssl=true", {"db.data.svc:3307"}),
        ("mongodb://a.mongo:27017,b.mongo:27017/x", {"a.mongo:27017", "b.mongo:27017"}),
        ("[database]\r\nDB_TYPE = postgres\r\nHOST = db:5432\r\n", {"db:5432"}),
        ('{"redisHost": "cache", "name": "web"}', {"cache"}),
        ("upstream api { server orders:8080; }", {"api", "orders:8080"}),
        ("KAFKA_BROKERS=k-0.k:9092,k-1.k:9092", {"k-0.k:9092", "k-1.k:9092"}),
        ("psql -h db -U app", {"db"}),
        ("peer: search.platform.svc.cluster.local", {"search.platform.svc.cluster.local"}),
        ("\n# see https://docs.example.com/settings\nworkers = 4", set()),
        ("PASSWORD=hunter.two:1234", set()),
        ("redis://:a.b:1@cache", {"cache:6379"}),
        ("https://example.com/?to=a@b.org", {"example.com"}),
    ],
)
def test_hosts_are_found_as_settings_spell_them_and_passwords_are_not(text, hosts):
    assert hosts_in(settings_of(text)) == hosts


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("http://10.0.0.7/health", {"10.0.0.7"}),
        ("servers: [10.0.0.7:11211, '[fd00::7]:11211']", {"10.0.0.7", "fd00::7"}),
        ("bind 0.0.0.0 127.0.0.1 [::1] mask 255.255.255.0", set()),
        ("trusted: 10.0.0.0/8, version v1.2.3.4 or 1.2.3.4.5 or 1.2.3.400", set()),
    ],
)
def test_only_addresses_of_other_machines_count(text, addresses):
    assert settings_of(text).ip_addresses().keys() == addresses


def test_a_variable_takes_only_its_own_key_of_a_secret():
    def reading(key):
        source = {"secretKeyRef": {"name": "conf", "key": key}}
        return settings_of("db", env=[{"name": "DB_HOST", "valueFrom": source}])

    assert (hosts_in(reading("app.conf")), hosts_in(reading("other"))) == ({"db"}, set())


def test_a_login_is_offered_only_to_the_server_that_it_is_for():
    settings = settings_of("postgres://app:p%40ss@db/orders postgres://root:x@warehouse/all")

    assert settings.logins({"db"}) == [Login("app", "p@ss", "orders")]


def test_a_secret_that_may_not_be_read_is_noted():
    def refuse(ref):
        raise ApiError(403, b'{"message": "secrets is forbidden: User \\"a\\" cannot get it"}')

    spec = {"containers": [{"name": "app", "envFrom": [{"secretRef": {"name": "conf"}}]}]}

    assert [ref.name for ref in PodSettings.read(spec, "shop", refuse).unreadable] == ["conf"]


def test_whatever_is_found_in_any_text_can_be_written_to_a_file_and_read_back():
    generator = random.Random(1)
    pieces = [
        "host",
        "://",
        "redis",
        "@",
        ":",
        "=",
        ".",
        ",",
        "[",
        "]",
        " ",
        "-",
        "99999",
        "80",
        "é",
        "_",
        ".svc",
    ]
    for _ in range(500):
        settings = settings_of("".join(generator.choices(pieces, k=12)))
        for host in hosts_in(settings):
            assert str(Destination.parse(host)) == host


def test_only_the_connections_that_a_pod_has_made_are_dependencies():
    tables = """  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:0BB8 00000000:0000 0A 00000000:00000000
   1: 0500F40A:0BB8 0100F40A:D431 01 00000000:00000000
   2: 0500F40A:A001 0700600A:1538 01 00000000:00000000
   3: 0100007F:A002 0100007F:18EB 01 00000000:00000000
  sl  local_address remote_address st
   0: 0000000000000000FFFF00000500F40A:A003 0000000000000000FFFF00000800600A:18EB 06 0:0
"""

    assert list(map(str, connections_in(tables))) == ["10.96.0.7:5432", "10.96.0.8:6379"]
