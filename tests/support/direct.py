"""Running an experiment in this process and without Prefect, which costs seconds a run.

It is the flow's own core with the plainest launcher, for tests of what happens on the site.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from kubetrial import load_experiment
from kubetrial.control import events
from kubetrial.control.request import Request
from kubetrial.control.run import Run
from kubetrial.control.scheduler import Scheduler
from kubetrial.control.steps import Steps
from kubetrial.errors import Fault
from tests.support.kube import eventually


class Direct:
    def __init__(self, source, **options):
        self.run = Run(Request(load_experiment(source), **{"confirm": 0} | options))
        self.events = []
        self.run.sinks += [self.events.append, self._print]
        self.hooks = {}
        """By step name, something to do just before that step of each attempt."""

    def go(self):
        with self.run, Scheduler(self.run, self._launch) as scheduler:
            try:
                scheduler.run_trials()
            finally:
                self.run.restore()
        return self

    @contextmanager
    def in_background(self):
        with ThreadPoolExecutor(1) as pool:
            self.future = pool.submit(self.go)
            try:
                yield self
            except BaseException:
                self.run.stop.set()
                raise
        self.future.result()

    def reach(self, phase, number=None):
        """Wait for a trial to be in this phase."""

        def there():
            assert not self.future.done(), self.future.result()
            changed = (e.trial for e in list(self.events) if isinstance(e, events.TrialChanged))
            return next(
                (t for t in changed if t.phase == phase and number in (None, t.number)), None
            )

        return eventually(there, every=0.02)

    @property
    def trials(self):
        return self.run.trials.all()

    @property
    def warnings(self):
        said = [event.message for event in self.events if isinstance(event, events.Warned)]
        return "\n".join([*self.run.plan.warnings, *said])

    @property
    def retries(self):
        """The reason of each attempt that the infrastructure spoiled."""
        changed = (event.trial for event in self.events if isinstance(event, events.TrialChanged))
        return list(
            {(t.number, t.attempt): t.reason for t in changed if t.phase == "Retrying"}.values()
        )

    def _launch(self, number):
        steps = Steps(self.run, number)
        with suppress(Fault):
            for name in () if steps.trial.decided else ("setup", "patch", "run", "collect"):
                self.hooks.get(name, lambda trial: None)(steps.trial)
                getattr(steps, name)()
        steps.teardown()

    @staticmethod
    def _print(event):
        if isinstance(event, events.TrialChanged):
            trial = event.trial
            print(trial.number, trial.phase, trial.reason, trial.message, trial.measured)
        elif not isinstance(event, events.Progressed):
            print(event)


def run(source, **options):
    return Direct(source, **options).go()
