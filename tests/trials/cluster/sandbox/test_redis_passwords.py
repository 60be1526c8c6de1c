"""The Redis cloner finds a server's password wherever its container was given it."""

import shutil

import pytest

from kubetrial.trials.cluster.sandbox.cloners.redis import REDIS
from tests.trials.cluster.sandbox.test_cloners import output, running


@pytest.mark.service
@pytest.mark.skipif(not shutil.which("redis-server"), reason="run tools/provision.sh programs")
def test_the_password_may_be_in_the_command_a_variable_or_a_file(tmp_path):
    (tmp_path / "redis.conf").write_text('port 6379\nrequirepass "s3cret"\n')
    commands = {
        "redis-server --requirepass s3cret": True,
        "redis-server --requirepass $(AUTH)": True,
        'sh -c redis-server --requirepass "${AUTH}"': True,
        f"redis-server {tmp_path}/redis.conf": True,
        "redis-server --requirepass wrong": False,
    }

    with running("exec redis-server --port $PORT --bind 127.0.0.1 --requirepass s3cret") as server:

        def size(command):
            script = ["sh", "-ec", REDIS.size]
            return output(script, PORT=server["PORT"], COMMAND=command, AUTH="s3cret")

        assert {command: bool(size(command)) for command in commands} == commands
