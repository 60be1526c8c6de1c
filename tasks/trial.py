"""The five tasks of a trial."""

from kubetrial.control.steps import Steps
from kubetrial.tasks.step import step


@step
def setup(steps: Steps) -> None:
    """Install charts and run setup tasks."""
    steps.setup()


@step
def patch(steps: Steps) -> None:
    """Apply the trial's settings, and wait until only they are served."""
    steps.patch()


@step
def run(steps: Steps) -> None:
    """Run the Job, watching the application for crashes."""
    steps.run()


@step
def collect(steps: Steps) -> None:
    """Measure every metric, and store the verdict."""
    steps.collect()


@step
def teardown(steps: Steps) -> None:
    """Remove what the trial created."""
    steps.teardown()
