"""The tasks around an experiment's trials."""

from collections.abc import Callable
from contextlib import suppress

import httpx
from prefect.artifacts import create_markdown_artifact

from kubetrial.control.run import Run
from kubetrial.report import Result, as_markdown, comparison, trial_table
from kubetrial.tasks.step import step


@step
def validate(prepare: Callable[[], Run]) -> Run:
    """Check the file, the cluster and our permissions, changing nothing."""
    return prepare()


@step
def restore(run: Run) -> None:
    """Undo every patch, and remove all that was created."""
    run.restore()


@step
def report(run: Run) -> Result:
    """Publish the recommendation and the trials as an artifact."""
    result, experiment = run.result(), run.record.definition
    parts = [[[result.message]]] if result.message else []
    if best := result.recommendation:
        parts += [[[best.summary]], comparison(experiment, best)]
    parts.append(trial_table(experiment, run.trials.all()))
    with suppress(httpx.HTTPError):  # the store has the results, whatever Prefect's server is doing
        create_markdown_artifact("\n\n".join(map(as_markdown, parts)), description="Results")
    return result
