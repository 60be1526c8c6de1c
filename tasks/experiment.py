"""The tasks that come before and after an experiment's trials."""

from collections.abc import Callable

from prefect import get_run_logger

from kubetrial.blocks.loading import with_connections
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.rounds import earlier_recommendation
from kubetrial.experiments.run import ExperimentRun
from kubetrial.report import Result, describe
from kubetrial.search import Recommendation
from kubetrial.tasks.artifacts import run_findings, show_verdict
from kubetrial.tasks.reporting import emit
from kubetrial.tasks.step import Step


@Step
def validate(prepare: Callable[[], RunPlan]) -> RunPlan:
    """Check the file, the cluster and our permissions, changing nothing."""
    return prepare()


@Step
def restore(run: ExperimentRun) -> None:
    """Undo every patch, and remove all that was created."""
    run.restore()


@Step
def report(run: ExperimentRun) -> Result:
    """Publish the recommendation, and compare it with the last round's."""
    result = run.result()
    findings = run_findings(run)
    answer, best = findings.verdict, None if findings.requested else findings.recommendation
    notes = [] if result.message in answer.summary else [result.message]
    if best and (before := earlier_recommendation(run.plan.database, run.record)):
        notes.append(_compare(run, before, best))
    commands = [findings.report_command] if findings.requested else findings.next_commands
    show_verdict(answer, list(filter(None, notes)), commands, "Recommendation")
    settings = f"Settings: {describe(best.assignments)}" if best else ""
    lines = (answer.summary, settings, answer.saving, f"Next: {with_connections(commands[0])}")
    get_run_logger().info("%s", "\n".join(filter(None, lines)))
    return result


def _compare(run: ExperimentRun, before: Recommendation, after: Recommendation) -> str:
    means = describe({name: estimate.mean for name, estimate in before.values.items()})
    if before.assignments == after.assignments:
        return f"The last round recommended the same, and measured {means}."
    # Running a finished round again must not emit the event a second time.
    if (run.record.recommendation or {}).get("assignments") != after.assignments:
        both = {"before": before.model_dump(mode="json"), "after": after.model_dump(mode="json")}
        emit(run.plan.identity, "recommendation", "moved", {"round": run.record.round, **both})
    return f"The last round recommended {describe(before.assignments)}, and measured {means}."
