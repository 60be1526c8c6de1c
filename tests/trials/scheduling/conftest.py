import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.store.conftest import postgres, postgres_url, url  # noqa: F401
from tests.support.kube import eventually
from tests.support.ports import is_listening


class RedisServer:
    def __init__(self, folder):
        self._socket = Path(folder, "redis.sock")
        self.url = f"unix://{self._socket}"

    def start(self):
        options = ["--port", "0", "--save", "", "--unixsocket", self._socket]
        self._process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self._socket), every=0.01)

    def stop(self):
        self._process.kill()
        self._process.wait()
        self._socket.unlink(missing_ok=True)


@pytest.fixture
def redis():
    """A real server that keeps nothing on disk."""
    if not shutil.which("redis-server"):
        pytest.skip("Redis is not installed; run tools/provision.sh programs")
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder)
        server.start()
        yield server
        server.stop()
