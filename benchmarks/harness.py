"""What the benchmarks of whole runs share: a scratch store, a namespace, and the command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from tests.support.kube import Kube

COMMAND = [sys.executable, "-m", "kubetrial"]


@dataclass
class Finished:
    """One `kubetrial run`."""

    began: float
    lines: list[tuple[float, str]] = field(default_factory=list)
    """Its output, each line with the time at which it was printed."""
    trials: list[dict[str, Any]] = field(default_factory=list)
    cpu_seconds: float = 0
    peak_megabytes: float = 0


def run(source: str, *options: str) -> Finished:
    """Run an experiment named `tune`, with a store of its own."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "tune.yaml")).write_text(source)
        environment = os.environ | {"KUBETRIAL_STORE": f"sqlite:///{folder}/store.db"}
        done = Finished(time.time())
        process = subprocess.Popen(
            [*COMMAND, "run", file, "--confirm=0", *options],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        done.lines += ((time.time(), line) for line in process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("".join(line for _, line in done.lines[-30:]))
        done.cpu_seconds = usage.ru_utime + usage.ru_stime
        done.peak_megabytes = usage.ru_maxrss * 1024 / 1e6
        listing = [*COMMAND, "trials", "tune", "--format", "json"]
        done.trials = json.loads(subprocess.check_output(listing, env=environment))
        return done


@contextmanager
def namespace() -> Iterator[Kube]:
    """On the cluster that KUBECONFIG names, and never on the default one."""
    if not (kubeconfig := os.environ.get("KUBECONFIG")):
        sys.exit("set KUBECONFIG to a test cluster's, as tools/with-cluster.sh does")
    kube = Kube.create(kubeconfig)
    try:
        yield kube
    finally:
        kube.dispose()


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def machine() -> str:
    return f"{os.cpu_count()} CPUs, load average {os.getloadavg()[0]:.1f}"
