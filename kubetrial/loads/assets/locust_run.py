"""Runs beside a Locust file: warms up, fits its shape to the run, and counts every failure."""

import math
import os
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import gevent
import locust
from kubetrial_report import Tally, cause_of, percentile  # type: ignore[import-not-found]
from locust import events

LOAD_SECONDS = int(os.environ["LOAD_SECONDS"])
LOAD_FACTOR = int(os.environ.get("LOAD_PERCENT", "100")) / 100
GIVEN_UP_SECONDS = 5
"""A request that has waited this long when the run ends has failed."""
LONGEST_SHAPE_SECONDS = 24 * 3600
SECONDS_TO_READ_A_SHAPE = 3

Step = tuple[Any, ...]
"""What a shape's `tick` gives: the users, their spawn rate, and perhaps their classes."""


class Run:
    """Follows one run of Locust through its events."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.is_warm = False
        self.saturations = self.users = 0
        self.lost_users: list[BaseException] = []
        """What ended each user that died in `on_start`. It stays away for the whole run."""
        self.waiting_since: dict[object, float] = {}

    def prepare(self, environment: Any, **_: object) -> None:
        for user_class in environment.user_classes:
            user_class.run = self._noting_death(user_class.run)
        for session in (locust.clients.HttpSession, locust.contrib.fasthttp.FastHttpSession):
            session.request = self._noting_wait(session.request)
        if environment.shape_class:
            self._fit(environment.shape_class)
        # gevent's clock stood still during the imports, which would shorten the run by as much.
        gevent.get_hub().loop.update_now()

    def start(self, environment: Any, **_: object) -> None:
        gevent.spawn(self._warm_up_and_measure, environment)

    def add_request(self, **request: Any) -> None:
        self.tally.add_request(request)

    def add_exception(self, exception: BaseException, **_: object) -> None:
        self.tally.add_exception(exception)

    def note_saturation(self, **_: object) -> None:
        self.saturations += 1

    def summarize(self, exit_code: int, **_: object) -> None:
        """A Locust file states its thresholds by setting the exit code."""
        tally = self.tally
        for error in self.lost_users:
            tally.blame(cause_of(error), repr(error)[:300])
        errors = 100 * max(tally.error_share, len(self.lost_users) / max(self.users, 1))
        if errors >= 50:
            causes = ", ".join(f"{n} x {cause}" for cause, n in tally.causes.most_common(3))
            lines = [f"{errors:.0f}% of the requests failed: {causes or 'none was answered'}"]
            lines += [f"A sample: {tally.sample}"] if tally.sample else []
            (Path.home() / "failures").write_text("\n".join(lines) + "\n")
            return
        crossed = [f"exit code {exit_code}"] if exit_code else []
        lines = [
            f"load_report={tally.report(crossed)}",
            f"p95_ms={percentile(tally.latencies, 0.95):.3f}",
            f"errors_percent={errors:.3f}",
            f"requests_per_second={len(tally.latencies) / (time.monotonic() - tally.began):.2f}",
            f"thresholds_failed={len(crossed)}",
            f"generator_saturated={self.saturations}",
        ]
        (Path.home() / "summary").write_text("\n".join(lines) + "\n")

    def _warm_up_and_measure(self, environment: Any) -> None:
        gevent.sleep(int(os.environ["WARM_UP_SECONDS"]))
        self.tally = Tally()
        environment.stats.reset_all()
        self.tally.began, self.is_warm = time.monotonic(), True
        gevent.sleep(LOAD_SECONDS)
        given_up = time.monotonic() - GIVEN_UP_SECONDS
        if unanswered := sum(since <= given_up for since in self.waiting_since.values()):
            self.tally.unanswered = unanswered
            self.tally.blame("no answer", count=unanswered)
        environment.runner.quit()

    def _noting_death(self, run: Callable[[Any], None]) -> Callable[[Any], None]:
        """Locust has an event for a task's exception, but none for one in `on_start`."""
        if hasattr(run, "__wrapped__"):  # it is inherited from another of the user classes
            return run

        @wraps(run)
        def noted(user: Any) -> None:
            self.users += 1
            try:
                run(user)
            except Exception as error:
                self.lost_users.append(error)

        return noted

    def _noting_wait(self, request: Callable[..., object]) -> Callable[..., object]:
        """Locust reports nothing of a request that is never answered."""

        @wraps(request)
        def noted(*arguments: object, **options: object) -> object:
            self.waiting_since[gevent.getcurrent()] = time.monotonic()
            try:
                return request(*arguments, **options)
            finally:
                del self.waiting_since[gevent.getcurrent()]

        return noted

    def _fit(self, shape: Any) -> None:
        """Squeeze or stretch a `LoadTestShape` into the run. It ignores `--users`, so scale it."""
        steps, own_tick = steps_of(shape), shape.tick
        speed = len(steps) / LOAD_SECONDS if steps else 1

        def tick() -> Step | None:
            if not steps:
                step = own_tick()
            elif self.is_warm:
                # Locust asks once a second. The most that is due in that second keeps every peak.
                first = min(int((time.monotonic() - self.tally.began) * speed), len(steps) - 1)
                step = max(steps[first : first + math.ceil(speed)], key=lambda due: due[0])
            else:
                step = steps[0]
            if step is None:
                return None
            spawn_rate = step[1] * LOAD_FACTOR * max(speed, 1)
            return (math.ceil(step[0] * LOAD_FACTOR), spawn_rate, *step[2:])

        shape.tick = tick


def steps_of(shape: Any) -> list[Step]:
    """What the shape asks for in each of its seconds, found by giving a twin of it a fast clock.

    It is empty for a shape that never changes by that clock, which then runs by its own.
    """
    steps: list[Step] = []
    twin = type(shape)()
    twin.runner = shape.runner
    twin.get_run_time = lambda: float(len(steps))
    twin.get_current_user_count = lambda: steps[-1][0] if steps else 0
    deadline = time.monotonic() + SECONDS_TO_READ_A_SHAPE
    while len(steps) < LONGEST_SHAPE_SECONDS and time.monotonic() < deadline:
        if (step := twin.tick()) is None:
            return steps
        steps.append(step)
    # It has no end, so its last step is held for as long as all those before it take.
    changes = [second for second in range(1, len(steps)) if steps[second] != steps[second - 1]]
    return steps[: 2 * changes[-1]] if changes else []


run = Run()
events.init.add_listener(run.prepare)
events.test_start.add_listener(run.start)
events.request.add_listener(run.add_request)
events.user_error.add_listener(run.add_exception)
events.cpu_warning.add_listener(run.note_saturation)
events.quit.add_listener(run.summarize)
