"""The watcher of a queue, run with BusyBox against a real Redis on loopback."""

import re
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from kubetrial.loads.queue import Queue, watcher
from kubetrial.trials.cluster.sandbox.cloners import CLONERS
from tests.loads.support import Ran, write
from tests.support.kube import eventually
from tests.support.ports import free_port

pytestmark = pytest.mark.service

PASSWORD = "p@ss word$1\\n"
LOGIN = {"BROKER_URL": "redis://:p%40ss%20word$1%5Cn@localhost:6379/2"}


class Redis:
    def __init__(self, port):
        self.port = port

    def __call__(self, *lines):
        """Runs the commands in database 2, one after the other."""
        command = ["redis-cli", "-p", str(self.port), "-n", "2"]
        environment = {"REDISCLI_AUTH": PASSWORD, "PATH": "/usr/bin:/bin"}
        done = subprocess.run(
            command, input="\n".join(lines), env=environment, capture_output=True, text=True
        )
        return done.stdout.strip()


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    command = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    command += ["--requirepass", PASSWORD, "--enable-debug-command", "yes"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            client = Redis(port)
            eventually(lambda: client("ping") == "PONG")
            yield client
        finally:
            server.kill()


@contextmanager
def watching(folder, redis, seconds=20, is_backlog=True, login=LOGIN):
    """Yields a result, which is filled in once the block and the watcher have ended."""
    pod = watcher(Queue("localhost", redis.port, ""), seconds, is_backlog=is_backlog)
    write(folder, pod.files)
    (folder / "bin").mkdir()
    for tool in ("sh", "awk", "sed", "nc", "env", "head", "wc", "sleep", "dirname"):
        (folder / "bin" / tool).symlink_to(shutil.which("busybox"))
    environment = {"PATH": str(folder / "bin"), **pod.variables, **login}
    ran = Ran(0, "")
    with subprocess.Popen(
        [folder / "bin/sh", folder / "queue.sh"], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        eventually(lambda: redis("pubsub numpat") != "0" or process.poll() is not None)
        yield ran
        ran.output, ran.code = process.communicate(timeout=40)[0], process.wait()


def pause(seconds):
    return f"debug sleep {seconds}"


def test_a_backlog_gives_the_rate_at_which_it_is_worked_off(tmp_path, redis):
    redis("lpush jobs " + " ".join(map(str, range(20))), "lpush recent a b c", "set key value")
    with watching(tmp_path, redis) as ran:
        began = time.monotonic()
        redis(*["rpop jobs", pause(0.05)] * 20)
        seconds = time.monotonic() - began
    # A list from which nothing is taken is no queue, so the watcher did not wait for it.
    assert 20 / (seconds + 1) < ran["jobs_per_second"] < 22
    assert 850 < ran["waiting_ms"] < 1000 * (seconds + 1)
    assert redis("llen recent") == "3"


def test_jobs_that_are_left_count_as_waiting_until_the_end(tmp_path, redis):
    redis("lpush jobs " + " ".join(map(str, range(200))))
    with watching(tmp_path, redis, seconds=3) as ran:
        redis(*["rpop jobs"] * 12)
    assert ran["jobs_per_second"] <= 6
    assert ran["waiting_ms"] >= 2900


def test_a_job_that_a_blocked_worker_takes_at_once_has_not_waited(tmp_path, redis):
    with watching(tmp_path, redis, seconds=4, is_backlog=False) as ran:
        worker = threading.Thread(target=redis, args=["brpop jobs 5"] * 3)
        worker.start()
        eventually(lambda: "blocked_clients:1" in redis("info clients"))
        redis("lpush jobs a", pause(0.5), "lpush jobs b c")
        worker.join()
    assert ran["waiting_ms"] < 400
    assert 1 < ran["jobs_per_second"] < 7


def test_the_time_that_a_worker_takes_to_start_is_no_waiting(tmp_path, redis):
    with watching(tmp_path, redis, seconds=5, is_backlog=False) as ran:
        redis("lpush jobs a", pause(1.5), "rpop jobs", pause(0.2), "lpush jobs b", "rpop jobs")
    assert ran["waiting_ms"] < 400
    assert ran["jobs_per_second"] > 2


def test_a_job_that_celery_has_only_reserved_goes_on_waiting(tmp_path, redis):
    with watching(tmp_path, redis, seconds=4, is_backlog=False) as ran:
        redis("lpush celery a", "rpop celery", "hset unacked 1 a", pause(0.8), "hdel unacked 1")
    assert ran["waiting_ms"] >= 600


def test_an_empty_queue_proves_nothing(tmp_path, redis):
    with watching(tmp_path, redis, seconds=1) as ran:
        pass
    assert ran.code == 1
    assert re.match("the worker took only 0 jobs from lists; give a Job .* --job", ran.output)


def test_beside_a_job_of_the_users_a_refusal_is_said_and_fails_nothing(tmp_path, redis):
    with watching(tmp_path, redis, is_backlog=False, login={"REDIS_PASSWORD": "wrong"}) as ran:
        pass
    assert ran.code == 0
    assert "Redis would not be watched: WRONGPASS" in ran.output
    assert "=" not in ran.output


def test_the_live_server_says_how_many_jobs_wait_in_all_its_lists(redis):
    redis("lpush jobs a b c", "set key value", "select 0", 'lpush "two words" a b')
    environment = {"PORT": str(redis.port), "REDIS_PASSWORD": PASSWORD, "PATH": "/usr/bin:/bin"}
    script = ["sh", "-ec", CLONERS["redis"].queued]
    assert subprocess.check_output(script, env=environment, text=True) == "5\n"
