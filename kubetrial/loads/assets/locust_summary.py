"""Runs beside a Locust file: ends its warm-up, and writes what was measured as NAME=VALUE."""

import math
import os
import statistics
import time
from pathlib import Path
from typing import Any

import gevent
from locust import events

ROUND_SECONDS = 2
latencies: list[float] = []  # Locust's own statistics round them to two digits
problems: list[str] = []
saturations: list[float] = []
began = time.monotonic()


def p95() -> float:
    return statistics.quantiles(latencies * 2, n=20, method="inclusive")[-1] if latencies else 0


def record(
    response_time: float, exception: object = None, response: object = None, **_: object
) -> None:
    latencies.append(response_time or 0)
    if exception:
        problems.append(f"{exception!r} {(getattr(response, 'text', '') or '')[:300]}")


def scale_shape(environment: Any, **_: object) -> None:
    """A `LoadTestShape` ignores `--users`, so it is scaled here."""
    if not (shape := environment.shape_class):
        return
    tick, factor = shape.tick, int(os.environ.get("LOAD_PERCENT", "100")) / 100

    def scaled() -> tuple[Any, ...] | None:
        step = tick()
        return step and (math.ceil(step[0] * factor), step[1] * factor, *step[2:])

    shape.tick = scaled


def update_clock(**_: object) -> None:
    """gevent's clock stood still during the imports, which would shorten the run by as much."""
    gevent.get_hub().loop.update_now()


def start(environment: Any, **_: object) -> None:
    gevent.spawn(warm_up_and_measure, environment)


def warm_up_and_measure(environment: Any) -> None:
    """The warm-up ends once latency stops falling."""
    global began
    last = float("inf")
    for _ in range(int(os.environ["WARM_UP_SECONDS"]) // ROUND_SECONDS):
        gevent.sleep(ROUND_SECONDS)
        now = p95()
        latencies.clear()
        problems.clear()
        if now >= 0.75 * last:
            break
        last = now
    environment.stats.reset_all()
    began = time.monotonic()
    gevent.sleep(int(os.environ["LOAD_SECONDS"]))
    environment.runner.quit()


def summarize(exit_code: int, **_: object) -> None:
    """A Locust file states its thresholds by setting the exit code."""
    errors = 100 * len(problems) / len(latencies) if latencies else 100
    if errors >= 50:
        sample = problems[0] if problems else "No request was made"
        print(f"{errors:.0f}% of the requests failed. A sample:\n{sample}")
        return
    lines = [
        f"p95_ms={p95():.3f}",
        f"errors_percent={errors:.3f}",
        f"requests_per_second={len(latencies) / (time.monotonic() - began):.2f}",
        f"thresholds_failed={int(bool(exit_code))}",
        f"generator_saturated={len(saturations)}",
    ]
    Path("/tmp/summary").write_text("\n".join(lines) + "\n")


def note_saturation(cpu_usage: float, **_: object) -> None:
    saturations.append(cpu_usage)


events.init.add_listener(scale_shape)
events.init.add_listener(update_clock)
events.request.add_listener(record)
events.test_start.add_listener(start)
events.quit.add_listener(summarize)
events.cpu_warning.add_listener(note_saturation)
