"""Real Prefect workers, and a second cluster."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

TOOLS = Path(__file__).parents[3] / "tools"


class PoolWorker:
    def __init__(self, prefect, pool, name, folder, **environment):
        self._log = folder / f"{name}.log"
        settings = {
            "PREFECT_API_URL": f"{prefect.url}/api",
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "PREFECT_HOME": str(folder / name),
        }
        command = ["worker", "start", "--pool", pool, "--name", name, "--limit", "1"]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "prefect", *command, "--install-policy", "never"],
                env=os.environ | settings | environment,
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            own = psutil.Process(self._process.pid)
            return [own, *own.children(recursive=True)]
        return []

    def kill(self, number=signal.SIGKILL):
        """As when its machine dies: the worker, and the flow runs that it has started."""
        for process in self.processes() if self._process.returncode is None else ():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._process.wait()
        print(self._log.read_text())


@contextmanager
def own_cluster(state):
    """Gives a function that runs `cluster.sh` for it."""

    def script(*arguments, start=subprocess.check_call, **options):
        environment = os.environ | {"CLUSTER_STATE": str(state)}
        return start([TOOLS / "cluster.sh", *map(str, arguments)], env=environment, **options)

    try:
        script("up")
        script("image", "docker.io/library/busybox:1.36")
        yield script
    finally:
        script("down")
