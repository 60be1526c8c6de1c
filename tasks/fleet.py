"""The tasks around a fleet's experiments."""

from prefect import get_run_logger

from kubetrial.experiments.fleet.report import FleetReport
from kubetrial.experiments.fleet.run import FleetRun
from kubetrial.store.fleets import FleetMember
from kubetrial.tasks.artifacts import Artifact
from kubetrial.tasks.step import Step
from kubetrial.workloads.scan.run import Scan


@Step
def scan(run: FleetRun) -> Scan:
    """Rank the workloads by what they could save, changing nothing."""
    return run.scan()


@Step
def pick(run: FleetRun, found: Scan) -> list[FleetMember]:
    """Choose the workloads to tune: those of a run that was cut short, or else the best."""
    return run.pick(found)


@Step
def report(run: FleetRun) -> FleetReport:
    """Publish the total proven saving, with each workload's outcome."""
    total = run.report()
    Artifact("markdown").show(total.as_markdown(), "Proven saving")
    get_run_logger().info("%s", "\n".join([total.headline, *total.next_steps]))
    return total
