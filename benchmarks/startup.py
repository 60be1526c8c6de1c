"""How soon the offline commands end, beside `import prefect`: `python -m benchmarks.startup`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import harness

_REPEATS = 7
_EXPERIMENT = Path(__file__).parents[1] / "examples" / "nginx" / "experiment.yaml"
_SCHEDULER = "{schedulers: [{name: 'main', simple: {worker_timeout_s: '1m'}}]}"


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (scheduler := Path(folder, "scheduler.json5")).write_text(_SCHEDULER)
        commands = {
            "import prefect": [sys.executable, "-c", "import prefect"],
            "--help": [*harness.COMMAND, "--help"],
            "validate, an experiment": [*harness.COMMAND, "validate", str(_EXPERIMENT)],
            "validate, a scheduler": [*harness.COMMAND, "validate", str(scheduler)],
        }
        turns = [list(map(seconds, commands.values())) for _ in range(_REPEATS)]
    medians = list(map(median, zip(*turns, strict=True)))
    for name, time_taken in zip(commands, medians, strict=True):
        print(f"{name}: {time_taken:.2f} s, ratio {time_taken / medians[0]:.2f}")
    print(harness.machine())


if __name__ == "__main__":
    main()
