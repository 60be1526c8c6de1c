"""The tasks of the canary flow."""

from collections.abc import Callable

from prefect import get_run_logger

from kubetrial.delivery.canary.pods import Manifests
from kubetrial.delivery.canary.steps import Canary
from kubetrial.report import Verdict
from kubetrial.tasks.artifacts import show_verdict
from kubetrial.tasks.step import Step
from kubetrial.waiting import Stop
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.production import Production


@Step
def discover(canary: Canary) -> Workload:
    """Read the workload, and refuse it if it must not have another pod."""
    return canary.workload


@Step
def observe(canary: Canary) -> Production:
    """Read what the live pods have done."""
    return canary.production


@Step
def plan(canary: Canary) -> Manifests:
    """Choose the change, and check its pods against the cluster without changing anything."""
    log = get_run_logger()
    log.info("%s", " ".join(canary.plan))
    for warning in canary.warnings:
        log.warning("%s", warning)
    return canary.manifests


@Step
def serve(canary: Canary, stop: Stop, say: Callable[[str], None]) -> Canary:
    """Add the pods, guard them and remove them: in one task, so that the guard never waits."""
    canary.run(stop, say)
    return canary


@Step
def conclude(canary: Canary) -> Verdict:
    """Publish the verdict."""
    verdict = canary.verdict()
    show_verdict(verdict, [], canary.findings().next_commands, "Verdict")
    get_run_logger().info("%s", "\n".join(filter(None, (verdict.summary, verdict.saving))))
    return verdict
