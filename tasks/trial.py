"""The five tasks of a trial. `kubetrial.trials.steps` has their bodies."""

from kubetrial.tasks.step import Step
from kubetrial.trials import steps

setup = Step(steps.setup)
patch = Step(steps.patch)
run = Step(steps.run)
collect = Step(steps.collect)
teardown = Step(steps.teardown)
