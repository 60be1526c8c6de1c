"""Matching 10,000 queued trials to 1,000 workers, beside a tenth of each.

Run it as `python -m benchmarks.matching`. Each case is one whole pass of the board, from the run's
statement to its answer, with demands that differ from trial to trial.
"""

import random
import time

from kubetrial.trials.scheduling.queue import (
    QueuedTrial,
    QueueUser,
    Requirements,
    SchedulingQueue,
    Worker,
)

_REPEATS = 9
_CASES = {
    "One trial a worker": (1, 1),
    "Until CPU or memory runs out": (0, 1),
    "Room for all": (0, 30),
}


def problem(workers: int, slots: int, scale: int) -> tuple[QueueUser, list[QueuedTrial]]:
    rng = random.Random(0)

    def labels() -> tuple[dict[str, str], dict[str, str]]:
        return {"arch": rng.choice(("amd64", "arm64"))}, {"zone": rng.choice("abc")}

    def worker(index: int) -> Worker:
        cpus, (arch, zone) = scale * rng.choice((4, 8, 16, 64)), labels()
        amounts = {"cpu_count": str(cpus), "memory_kb": str(cpus * 2**22)}
        return Worker(str(index), amounts | arch | zone, slots)

    def ticket(number: int) -> QueuedTrial:
        amounts = {"cpu_count": rng.randint(1, 16), "memory_kb": rng.randrange(2**25)}
        return QueuedTrial(number, Requirements(amounts, *labels()), priority=rng.randrange(5))

    client = QueueUser("run", 1, tuple(map(worker, range(workers))))
    return client, list(map(ticket, range(10 * workers)))


def one_pass(client: QueueUser, tickets: list[QueuedTrial]) -> tuple[float, int]:
    began = time.process_time()
    placed = len(SchedulingQueue().sync(0, client, tickets).workers)
    return time.process_time() - began, placed


def main() -> None:
    for name, case in _CASES.items():
        problems = [problem(workers, *case) for workers in (100, 1000)]
        turns = [[one_pass(*each) for each in problems] for _ in range(_REPEATS)]
        (small, _), (large, placed) = map(min, zip(*turns, strict=True))
        print(
            f"{name}: {small * 1e3:.1f} ms and {large * 1e3:.0f} ms of CPU, "
            f"{placed:,} placed; ratio {large / small:.1f}"
        )


if __name__ == "__main__":
    main()
