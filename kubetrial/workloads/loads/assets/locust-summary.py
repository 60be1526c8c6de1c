"""Runs beside a Locust file: ends its warm-up, and writes what was measured as NAME=VALUE."""

import os
import statistics
import time
from pathlib import Path

import gevent
from locust import events

ROUND_SECONDS = 2
latencies = []  # Locust's own statistics round them to two digits
problems = []
saturations = []
began = time.monotonic()


def p95():
    return statistics.quantiles(latencies * 2, n=20, method="inclusive")[-1] if latencies else 0


@events.request.add_listener
def record(response_time, exception=None, response=None, **_):
    latencies.append(response_time or 0)
    if exception:
        problems.append(f"{exception!r} {(getattr(response, 'text', '') or '')[:300]}")


@events.test_start.add_listener
def start(environment, **_):
    gevent.spawn(warm_up_and_measure, environment)


def warm_up_and_measure(environment):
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


@events.quit.add_listener
def summarize(exit_code, **_):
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


@events.cpu_warning.add_listener
def note_saturation(cpu_usage, **_):
    saturations.append(cpu_usage)
