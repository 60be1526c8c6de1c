"""The five tasks of a trial."""

from prefect import get_run_logger

from kubetrial.control.events import Event, Warned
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


def log_warnings(event: Event) -> None:
    """A forwarded trial's sink. Its experiment's run reports all the rest."""
    if isinstance(event, Warned):
        get_run_logger().warning("%s", event.message)
