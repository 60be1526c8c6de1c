"""Every cloner's scripts, against its real server on loopback.

A new cloner needs only a class like those below, listed in `SERVERS`.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pika
import pytest

from kubetrial.trials.cluster.sandbox.cloners import CLONERS, cloner_for
from kubetrial.trials.cluster.sandbox.data import preamble
from kubetrial.trials.cluster.sandbox.settings import Login
from tests.support.kube import eventually
from tests.support.ports import free_port, port_is_open

PASSWORD = "it's a $ecret\\"
AS_A_USER = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}


class PostgreSQL:
    """A primary that archives its log, and has a second user with a database of its own."""

    program = "psql"
    variables = {"POSTGRES_USER": "admin", "POSTGRES_PASSWORD": PASSWORD}
    login = Login("shop", PASSWORD, "shop")
    serve = """
    PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH
    printf %s "$POSTGRES_PASSWORD" >password
    initdb -N -D data -U admin -A scram-sha-256 --pwfile=password -E UTF8 --locale=C >/dev/null
    exec postgres -D data -p $PORT -k "$PWD" -c listen_addresses=127.0.0.1 -c work_mem=7MB \
      -c archive_mode=on -c archive_command=true
    """

    def __init__(self, port):
        self.port = port

    def ask(self, *statements, user="shop", database="shop", password=PASSWORD):
        command = ["psql", "-XAtqw", "-h127.0.0.1", f"-p{self.port}", f"-U{user}", database]
        command += [f"-c{statement}" for statement in statements]
        return output(command, PGPASSWORD=password)

    def is_up(self):
        return self.ask("select 1", user="admin", database="postgres")

    def fill(self):
        quoted = PASSWORD.replace("'", "''")
        statements = f"create user shop password '{quoted}'", "create database shop owner shop"
        self.ask(*statements, user="admin", database="postgres")
        self.ask("create table orders (item text)")

    def add(self, item):
        self.ask(f"insert into orders values ('{item}')")

    def items(self, **login):
        return self.ask("select item from orders", **login)

    def has_tuning_but_no_replication(self):
        return self.ask("show work_mem", "show archive_mode") == ["7MB", "off"]


class Redis:
    program = "redis-server"
    variables = {"REDIS_PASSWORD": PASSWORD}
    login = Login("", PASSWORD, "0")
    serve = """
    exec redis-server --port $PORT --bind 127.0.0.1 --requirepass "$REDIS_PASSWORD" \
      --maxmemory 70000000 --appendonly yes --repl-diskless-sync-delay 0
    """

    def __init__(self, port):
        self.port = port

    def ask(self, *words, password=PASSWORD):
        return output(["redis-cli", "-e", "-p", str(self.port), *words], REDISCLI_AUTH=password)

    def is_up(self):
        return self.ask("ping")

    def fill(self):
        pass

    def add(self, item):
        self.ask("rpush", "orders", item)

    def items(self, **login):
        return self.ask("lrange", "orders", "0", "-1", **login)

    def has_tuning_but_no_replication(self):
        settings = [self.ask("config", "get", name)[1] for name in ("maxmemory", "appendonly")]
        return settings == ["70000000", "no"]


class MariaDB:
    """A primary with a binary log, and a second user with a database of its own."""

    program = "mariadb-install-db"
    variables = {"MARIADB_ROOT_PASSWORD": PASSWORD}
    login = Login("shop", PASSWORD, "shop")
    serve = """
    set -- --no-defaults --datadir="$PWD/data" --skip-name-resolve --innodb-log-file-size=4M
    mariadb-install-db "$@" --skip-test-db --auth-root-authentication-method=normal >/dev/null
    exec /usr/sbin/mariadbd "$@" --port=$PORT --bind-address=127.0.0.1 --socket="$PWD/socket" \\
      --log-bin=log --max-connections=77
    """

    def __init__(self, port):
        self.port = port

    def ask(self, statements, user="shop", password=PASSWORD):
        command = ["mariadb", "--no-defaults", "-BN", "-h127.0.0.1", f"-P{self.port}", f"-u{user}"]
        return output([*command, "-e", statements], MYSQL_PWD=password)

    def is_up(self):
        return self.ask("select 1", user="root", password="")

    def fill(self):
        quoted = PASSWORD.replace("\\", "\\\\").replace("'", "''")
        statements = f"""
            create database shop; create table shop.orders (item text);
            create user shop identified by '{quoted}'; grant all on shop.* to shop;
            alter user root@localhost identified by '{quoted}';
            alter user root@'127.0.0.1' identified by '{quoted}'
        """
        self.ask(statements, user="root", password="")

    def add(self, item):
        self.ask(f"insert into shop.orders values ('{item}')")

    def items(self, **login):
        return self.ask("select item from shop.orders", **login)

    def has_tuning_but_no_replication(self):
        return self.ask("select @@max_connections, @@log_bin") == ["77", "0"]


class RabbitMQ:
    """Its data is its definitions, so each item is a queue. Each has a message, which must stay."""

    program = "rabbitmqctl"
    variables = {"RABBITMQ_NODENAME": "live@localhost", "RABBITMQ_CTL_ERL_ARGS": "-setcookie test"}
    login = None
    serve = """
    export HOME=$PWD RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-setcookie test' RABBITMQ_LOGS=-
    export RABBITMQ_MNESIA_BASE=$PWD RABBITMQ_LOG_BASE=$PWD RABBITMQ_CONFIG_FILE=$PWD/live.conf
    export RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins RABBITMQ_DIST_PORT=$((PORT % 10000 + 10000))
    printf '%s\\n' "listeners.tcp.default = 127.0.0.1:$PORT" 'default_user = shop' \\
      'default_pass = secret' 'distribution.listener.interface = 127.0.0.1' >live.conf
    epmd & names=$!  # Erlang would otherwise start it as a daemon, which outlives the test.
    /usr/lib/rabbitmq/bin/rabbitmq-server >/dev/null &
    trap "kill $! $names" TERM
    wait
    """

    def __init__(self, port):
        self.port = port

    def ask(self, work, password="secret"):
        login = pika.PlainCredentials("shop", password)
        try:
            with pika.BlockingConnection(
                pika.ConnectionParameters("127.0.0.1", self.port, credentials=login)
            ) as connection:
                return work(connection.channel())
        except pika.exceptions.AMQPError:
            return None

    def is_up(self):
        return self.ask(lambda channel: True)

    def fill(self):
        pass

    def add(self, item):
        self.ask(lambda c: (c.queue_declare(item, durable=True), c.basic_publish("", item, b"job")))

    def messages(self, queue, **login):
        return self.ask(
            lambda c: c.queue_declare(queue, passive=True).method.message_count, **login
        )

    def items(self, **login):
        return [q for q in ("tea", "milk") if self.messages(q, **login) is not None] or None

    def has_tuning_but_no_replication(self):
        return self.messages("tea") == 0


SERVERS = {"postgresql": PostgreSQL, "mysql": MariaDB, "redis": Redis, "rabbitmq": RabbitMQ}
SLOW = {"mysql": [pytest.mark.long], "rabbitmq": [pytest.mark.long]}
EVERY = [pytest.param(name, marks=[pytest.mark.service, *SLOW.get(name, ())]) for name in CLONERS]
WITH_LOGINS = [case for case in EVERY if SERVERS[case.values[0]].login]


def output(command, **variables):
    """The words that a client prints, or None if it fails."""
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return done.stdout.split() if done.returncode == 0 else None


@contextmanager
def running(script, **variables):
    """Gives the variables of a server that runs in a folder of its own, as an ordinary user."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        variables |= {"PATH": "/usr/bin:/bin", "PORT": str(free_port()), "DATA": folder}
        # A clone listens on every address of its pod, which here must be loopback alone.
        script = script.replace("listen_addresses='*'", "listen_addresses=127.0.0.1")
        script = script.replace("./redis.conf", "./redis.conf --bind 127.0.0.1")
        script = script.replace("--bind-address='*'", "--bind-address=127.0.0.1")
        script = script.replace("default = $PORT", "default = 127.0.0.1:$PORT")
        variables["ERL_EPMD_ADDRESS"] = "127.0.0.1"
        with subprocess.Popen(
            ["sh", "-ec", script], env=variables, cwd=folder, **AS_A_USER
        ) as server:
            try:
                eventually(
                    lambda: server.poll() is not None or port_is_open(int(variables["PORT"])), 180
                )
                assert server.poll() is None
                yield variables
            finally:
                server.terminate()


class Production:
    def __init__(self, name, stack):
        self.cloner, self._kind = CLONERS[name], SERVERS[name]
        self._port = stack.enter_context(running(self._kind.serve, **self._kind.variables))["PORT"]
        self.server = self._kind(int(self._port))
        eventually(self.server.is_up)
        self.server.fill()
        self.server.add("tea")

    def run(self, script, variables, logins=(), without_jobs=""):
        arguments = preamble({"PORT": self._port, "WITHOUT_JOBS": without_jobs}, list(logins))
        environment = {"PATH": "/usr/bin:/bin", "HOME": tempfile.gettempdir()} | variables
        return subprocess.run(
            ["sh", "-ec", arguments + script], env=environment, capture_output=True
        )

    @contextmanager
    def clone(self, variables, logins=(), without_jobs=""):
        dump = self.run(self.cloner.dump, variables, logins, without_jobs)
        assert dump.returncode == 0, dump.stderr
        with tempfile.NamedTemporaryFile() as seed:
            Path(seed.name).write_bytes(dump.stdout)
            Path(seed.name).chmod(0o644)
            with running(self.cloner.start, SEED=seed.name, **variables) as started:
                ready = ["sh", "-ec", self.cloner.ready]
                eventually(lambda: subprocess.run(ready, env=started).returncode == 0)
                yield self._kind(int(started["PORT"]))


@pytest.fixture(scope="module", params=EVERY)
def production(request):
    if not shutil.which(program := SERVERS[request.param].program):
        pytest.skip(f"no {program}; run tools/provision.sh programs")
    with ExitStack() as stack:
        yield Production(request.param, stack)


def test_a_clone_has_the_data_the_passwords_and_the_tuning_and_its_writes_stay_its_own(production):
    with production.clone(production.server.variables) as clone:
        clone.add("milk")

        assert clone.items() == ["tea", "milk"]
        assert clone.items(password="wrong") is None
        assert clone.has_tuning_but_no_replication()
    assert production.server.items() == ["tea"]


@pytest.mark.parametrize("production", WITH_LOGINS, indirect=True)
def test_a_clients_login_will_do_where_the_container_has_none(production):
    with production.clone({}, [production.server.login], without_jobs="true") as clone:
        assert clone.items() == ([] if production.cloner.holds_jobs else ["tea"])
        assert clone.items(password="wrong") is None


@pytest.mark.parametrize("production", WITH_LOGINS, indirect=True)
def test_with_no_login_it_says_so_and_prints_no_seed(production):
    dump = production.run(production.cloner.dump, {})

    assert (dump.returncode, dump.stdout) == (1, b"")
    assert b"no login works" in dump.stderr


@pytest.mark.parametrize("production", WITH_LOGINS, indirect=True)
def test_its_size_is_a_number_of_bytes(production):
    size = production.run(production.cloner.size, production.server.variables)

    assert 100_000 < int(size.stdout) < 100_000_000


@pytest.mark.parametrize(
    ("container", "name"),
    [
        ({"image": "postgres:17-alpine"}, "postgresql"),
        ({"image": "docker.io/bitnami/postgresql@sha256:0"}, "postgresql"),
        ({"image": "ghcr.io/cloudnative-pg/postgresql:16.2"}, "postgresql"),
        ({"image": "localhost:5000/cache", "command": ["/usr/bin/redis-server"]}, "redis"),
        ({"image": "valkey/valkey:8"}, "redis"),
        ({"image": "bitnami/mariadb:11.4"}, "mysql"),
        ({"image": "rabbitmq:4-management"}, "rabbitmq"),
        ({"image": "prom/mysqld-exporter"}, None),
        ({"image": "quay.io/prometheuscommunity/postgres-exporter"}, None),
        ({"image": "postgrest/postgrest"}, None),
        ({"image": "bitnami/redis-sentinel"}, None),
    ],
)
def test_a_server_is_known_by_its_image_or_its_command(container, name):
    assert getattr(cloner_for(container), "name", None) == name
