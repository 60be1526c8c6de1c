"""Running the experiment flow's code in this process, with no Prefect server, which saves seconds.

Outside a flow run the tasks are plain functions, so this is the flow as users get it, less the UI.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kubetrial import load_experiment
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request
from kubetrial.experiments.run import ExperimentRun
from kubetrial.flows.experiment import run_and_restore
from kubetrial.flows.trial import trial_steps
from kubetrial.trials import events
from kubetrial.waiting import Stop
from tests.support.kube import eventually

STEPS = {"Setting up": "setup", "Patching": "patch", "Running": "run", "Capturing": "collect"}


class Runner:
    def __init__(self, source, **options):
        self.plan = RunPlan(Request(load_experiment(source), **{"confirm": 0} | options))
        self.events = []
        self.hooks = {}
        """By step name, something to do just before that step of each attempt."""
        self.run = ExperimentRun(self.plan, Stop(), events.Events(self._listen))

    def go(self):
        run_and_restore(self.run, trial_steps)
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
        return self.run.context.trials.all()

    @property
    def warnings(self):
        said = [event.message for event in self.events if isinstance(event, events.Warned)]
        return "\n".join([*self.plan.changes.warnings, *said])

    @property
    def retries(self):
        """The reason of each attempt that the infrastructure spoiled."""
        changed = (event.trial for event in self.events if isinstance(event, events.TrialChanged))
        return list(
            {(t.number, t.attempt): t.reason for t in changed if t.phase == "Retrying"}.values()
        )

    def _listen(self, event):
        self.events.append(event)
        if isinstance(event, events.TrialChanged):
            trial = event.trial
            print(trial.number, trial.phase, trial.reason, trial.message, trial.measured)
            if hook := self.hooks.get(STEPS.get(trial.phase)):
                hook(trial)
        elif not isinstance(event, events.Progressed):
            print(event)


def run(source, **options):
    return Runner(source, **options).go()
