"""The tasks around a fleet's experiments."""

import threading

from prefect import get_run_logger

from kubetrial.experiments.fleet.report import FleetReport
from kubetrial.experiments.fleet.run import FleetRun
from kubetrial.report import as_markdown
from kubetrial.spec.objects import Ref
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


class FleetCard:
    """Keeps the run's artifact current, so that it shows what was finished however the run ends."""

    def __init__(self, run: FleetRun) -> None:
        self._run, self._artifact = run, Artifact("markdown")
        self._lock = threading.Lock()
        self.evidence: dict[Ref, str] = {}
        """For each workload that has begun, the address of its subflow in the UI."""

    def show(self) -> FleetReport:
        with self._lock:
            total = self._run.report()
            links = [
                f"- [{as_markdown([[str(ref)]])}]({url})" for ref, url in self.evidence.items()
            ]
            evidence = "\nEach workload's evidence:\n\n" + "\n".join(links) if links else ""
            self._artifact.show(total.as_markdown() + evidence, "Proven saving")
        return total


@Step
def report(card: FleetCard) -> FleetReport:
    """Publish the total proven saving, with each workload's outcome."""
    total = card.show()
    get_run_logger().info("%s", "\n".join([total.headline, *total.next_steps]))
    return total
