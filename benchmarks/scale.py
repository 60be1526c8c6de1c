"""What a local trial costs in a short run and in a long one: `python -m benchmarks.scale`."""

import argparse
import json
import os
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import harness
from benchmarks.harness import moment
from tests.support import manifests as m


class Server(threading.Thread):
    """Samples the CPU time and the memory of the embedded Prefect server."""

    def __init__(self, home: str) -> None:
        super().__init__(daemon=True)
        self._address = Path(home, "prefect", "address.json")
        self.samples: list[tuple[float, float, float]] = []

    def run(self) -> None:
        while True:
            time.sleep(0.5)
            with suppress(OSError, ValueError, psutil.Error):
                process = psutil.Process(json.loads(self._address.read_text())["pid"])
                cpu, memory = sum(process.cpu_times()[:2]), process.memory_info().rss / 1e6
                self.samples.append((time.time(), cpu, memory))

    def between(self, start: float, end: float) -> tuple[float, float]:
        """Its CPU seconds and its peak megabytes."""
        seen = [sample for sample in self.samples if start <= sample[0] <= end]
        return seen[-1][1] - seen[0][1], max(memory for _, _, memory in seen)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the cost of short and long runs.")
    parser.add_argument("budgets", type=int, nargs="*", default=[100, 1000])
    budgets = parser.parse_args().budgets
    parameters = [{"name": name, "min": 1, "max": 10_000} for name in ("size", "other")]
    source = m.local_experiment(parameters=parameters, search={"algorithm": "random"})
    costs = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["KUBETRIAL_HOME"] = home
        (server := Server(home)).start()
        start_up = harness.run(source, "--local", "--budget=1").cpu_seconds
        for budget in budgets:
            print(harness.machine())
            done = harness.run(source, "--local", f"--budget={budget}")
            start, end = moment(done.trials[0]["startedAt"]), moment(done.trials[-1]["finishedAt"])
            served, held = server.between(start, end)
            own = (done.cpu_seconds - start_up) / (budget - 1)
            costs.append(((end - start) / budget, own + served / budget))
            print(
                f"{budget} trials, each: {costs[-1][0]:.3f} s, with {own:.3f} s of CPU in the run "
                f"and {served / budget:.3f} s in Prefect's server. Peak memory: "
                f"{done.peak_megabytes:.0f} MB in the run, {held:.0f} MB in the server",
                flush=True,
            )
    print(
        f"Ratio: {costs[-1][0] / costs[0][0]:.2f} in time, {costs[-1][1] / costs[0][1]:.2f} in CPU"
    )
    print(harness.machine())


if __name__ == "__main__":
    main()
