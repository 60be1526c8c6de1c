"""The tasks around the experiment of `tune` and `check`."""

from prefect import get_run_logger

from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.tuning.steps import Tuning
from kubetrial.report import Verdict
from kubetrial.tasks.artifacts import show_verdict
from kubetrial.tasks.step import Step
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.production import Production


@Step
def discover(tuning: Tuning) -> Workload:
    """Read the workload and the objects around it."""
    return tuning.workload


@Step
def observe(tuning: Tuning) -> Production:
    """Read what the live pods have done."""
    return tuning.production


@Step
def draft(tuning: Tuning) -> RunPlan:
    """Write the experiment, and check it against the cluster without changing anything."""
    plan, log = tuning.plan, get_run_logger()
    log.info("%s", tuning.draft.summary)
    for warning in tuning.draft.warnings:
        log.warning("%s", warning)
    return plan


@Step
def conclude(tuning: Tuning) -> Verdict:
    """Publish the verdict."""
    verdict, findings = tuning.verdict(), tuning.findings()
    show_verdict(verdict, [], findings.next_commands, "Verdict")
    get_run_logger().info("%s", "\n".join(filter(None, (verdict.summary, verdict.saving))))
    return verdict
