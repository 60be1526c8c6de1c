"""A run's side of the board: a ticket for each trial that waits for a worker, or holds one."""

import itertools
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from kubetrial.control import status
from kubetrial.control.fleet import Post
from kubetrial.control.leash import SILENT
from kubetrial.control.reuse import Reuse
from kubetrial.control.run import Run
from kubetrial.errors import InfrastructureFault, Stopped
from kubetrial.objects import Object
from kubetrial.placement import (
    Answer,
    BackendError,
    Client,
    Demand,
    Pool,
    Properties,
    Ticket,
    Unplaceable,
    Worker,
)
from kubetrial.store import TrialRecord
from kubetrial.templates import TemplateError, render_placement
from kubetrial.waiting import Stop

_PATIENCE = 300.0  # with a backend or a cluster that does not answer
_REST = 5.0  # before asking again for a namespace that another run holds
_TOUCH_EVERY = 1.0


@dataclass
class _Slip:
    trial: TrialRecord
    ticket: Ticket
    since: float


class Placer:
    def __init__(self, run: Run, reuse: Reuse) -> None:
        self._run, self._reuse, self._simple = run, reuse, run.scheduling.simple
        self._properties = Properties(run.scheduling, run.warn)
        self._slips: dict[int, _Slip] = {}
        self._turns = itertools.count()
        self._results: dict[str, Object] = {}
        self._posts: dict[str, Post] | None = None
        self._resting: dict[str, tuple[float, str]] = {}
        self._surveyed = self._explained = time.monotonic()
        self._cut_off_since: float | None = None
        self._over = Stop()
        self._client = Client(
            run.claim.uid,
            run.claim.epoch,
            workers=(),
            pack=self._simple.allocation_strategy == "most_recently_used",
            timeout=self._simple.client_action_timeout_s,
            retain=self._simple.retain_completed_for_s,
        )

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_alive, name="board", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        with suppress(BackendError):  # the client timeout then gives everything back
            self._run.backend.change(lambda board, _: board.leave(self._client))

    def __len__(self) -> int:
        return len(self._slips)

    @property
    def posts(self) -> dict[str, Post]:
        """Found when first needed, so that a finished experiment touches nothing."""
        if self._posts is None:
            posts = self._run.fleet.posts(self._run.record.definition)
            self._posts, self._surveyed = {p.worker.id: p for p in posts}, time.monotonic()
            self._pool = Pool({"": [post.worker for post in posts]}, {})
        return self._posts

    def room(self, at_once: int) -> int:
        """How many trials to have at once. More than there are places would only grow stale."""
        run = self._run
        uniform = self._posts is not None and run.fleet.is_uniform(run.record.definition)
        forwarded = run.scheduling.forwarding and run.scheduling.forwarding.at_once
        return min(at_once, len(self.posts) if uniform else at_once, forwarded or at_once)

    def survey_again(self) -> None:
        self._posts = None

    def rest(self, post: Post, why: str) -> None:
        self._resting[post.worker.id] = (time.monotonic() + _REST, why)

    def priority(self, trial: TrialRecord) -> int:
        with suppress(TemplateError):  # `submit` will fail the trial
            return self._placement(trial)[1]
        return 0

    def submit(self, trial: TrialRecord) -> TrialRecord | None:
        """Queue a trial, unless its verdict is known without running it."""
        where = (trial.context, trial.namespace)
        home = next((name for name, p in self.posts.items() if (p.context, p.place) == where), "")
        # A trial that was under way goes back to its place, where its Job may still be running.
        home = "" if trial.phase == status.RETRYING else home
        ticket = Ticket(trial.number, home=home, turn=next(self._turns))
        try:
            if not trial.decided:
                properties, priority = self._placement(trial)
                demand = self._properties.demand(properties, self._run.record.name, trial.role)
                capable = self._capable(demand)
                reusable = trial.role != "confirm" and self._run.settings.scheduler
                cache = reusable and self._run.scheduling.cache and not trial.attempt
                if cache and (cached := self._reuse.cached(trial, capable)):
                    return cached
                key = self._reuse.key(trial, capable) if reusable and not home else ""
                ticket = replace(ticket, demand=demand, priority=priority, key=key)
        except TemplateError as error:
            return status.refused(trial, Unplaceable(f"spec.placement: {error}"))
        except Unplaceable as failure:
            return status.refused(trial, failure)
        self._slips[trial.number] = _Slip(trial, ticket, time.monotonic())
        return None

    def withdraw(self, number: int) -> TrialRecord:
        """Take a trial's ticket back, and with it any worker that it holds."""
        return self._slips.pop(number).trial

    def trial(self, number: int) -> TrialRecord:
        return self._slips[number].trial

    def waiting(self, holding: Collection[int]) -> list[int]:
        return [number for number in self._slips if number not in holding]

    def share(self, key: str, trial: TrialRecord) -> None:
        """Have a verdict passed on to the trials that have joined this one."""
        if key and trial.counts and self._run.settings.scheduler:
            self._results[key] = self._reuse.result(trial)

    def hopeless(self, holding: Collection[int]) -> dict[int, Unplaceable | InfrastructureFault]:
        """The waiting trials that have lost every worker that could take them."""
        found: dict[int, Unplaceable | InfrastructureFault] = {}
        waiting, interval = self.waiting(holding), self._simple.fallback_match_interval_s
        since = min((self._slips[number].since for number in waiting), default=time.monotonic())
        if 0 < interval <= time.monotonic() - max(self._surveyed, since):
            self.survey_again()
        for number in waiting:
            try:
                if min(map(self._silence, self._capable_of(number))) > _PATIENCE:
                    problem = f"no cluster that could take it has answered for {_PATIENCE:g} s"
                    found[number] = InfrastructureFault(SILENT, problem)
            except Unplaceable as failure:
                found[number] = failure
        return found

    def has_alternative(self, number: int) -> bool:
        """Whether a worker that answers could take the trial."""
        with suppress(Unplaceable):
            return any(not self._silence(post) for post in self._capable_of(number))
        return False

    def exchange(self, holding: Collection[int]) -> Answer:
        """State all that we offer and want, and learn how things stand."""
        now, interval = time.monotonic(), self._simple.worker_match_logging_interval_s
        overdue = [n for n in self.waiting(holding) if now - self._slips[n].since >= interval]
        explain = bool(overdue) and 0 < interval <= now - self._explained
        posts = self.posts.values() if self.waiting(holding) else (self._posts or {}).values()
        client = replace(self._client, workers=tuple(map(self._as_it_stands, posts)))
        tickets = [slip.ticket for slip in self._slips.values()]
        try:
            answer = self._run.backend.change(
                lambda board, at: board.sync(
                    at, client, tickets, holding, self._results, explain=explain
                )
            )
        except BackendError as error:
            return self._ride_out(error)
        self._results, self._cut_off_since = {}, None
        self._explained = now if explain else self._explained
        for number in filter(answer.waiting.__contains__, overdue):
            self._run.warn(f"trial {number} is waiting for {answer.waiting[number]}")
        return answer

    def _ride_out(self, error: BackendError) -> Answer:
        if self._cut_off_since is None:
            self._cut_off_since = time.monotonic()
            self._run.warn(f"{error}; running trials go on, and others wait")
        if time.monotonic() - self._cut_off_since > _PATIENCE:
            raise error
        return Answer()

    def _placement(self, trial: TrialRecord) -> tuple[dict[str, str], int]:
        experiment = self._run.record.definition
        return render_placement(experiment, trial.assignments, number=trial.number)

    def _capable_of(self, number: int) -> list[Post]:
        return self._capable(self._slips[number].ticket.demand)

    def _capable(self, demand: Demand) -> list[Post]:
        posts = self.posts
        if obstacle := self._pool.obstacle("", demand):
            raise Unplaceable(obstacle)
        return [posts[worker.id] for worker in self._pool.capable("", demand)]

    def _silence(self, post: Post) -> float:
        silence = self._run.stations.entered[post.context].silence()
        return silence if silence > self._simple.worker_timeout_s else 0

    def _as_it_stands(self, post: Post) -> Worker:
        until, why = self._resting.get(post.worker.id, (0, ""))
        if self._silence(post):
            return replace(post.worker, away=f"the cluster of {post.place} does not answer")
        return replace(post.worker, away=why) if time.monotonic() < until else post.worker

    def _keep_alive(self) -> None:
        """The scheduler's own thread may spend long on a suggestion."""
        with suppress(Stopped):
            while True:
                self._over.sleep(_TOUCH_EVERY)
                with suppress(BackendError):
                    self._run.backend.change(lambda board, now: board.touch(now, self._client))
