"""Keeps a scan from printing a command that `tune` would refuse.

Lists do not show whether a workload has an access log, a queue with jobs or an application in front
of it. So the experiment is drafted as `tune` would draft it, which only reads.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from kubetrial.errors import KubetrialError
from kubetrial.experiments.request import RunOptions
from kubetrial.experiments.tuning.steps import Tuning, TuningRequest
from kubetrial.redaction import redact
from kubetrial.spec.objects import Ref
from kubetrial.workloads.saved_options import SavedOptions
from kubetrial.workloads.scan.ranking import RankedWorkload
from kubetrial.workloads.scan.run import Scan

MOST_CHECKED = 20
_AT_ONCE = 4
_UNCHECKED = (
    f"only the first {MOST_CHECKED} workloads are checked for a load; narrow the scan with -n or "
    "-l, or let `tune` say what it needs"
)


def with_checked_commands(scan: Scan, context: str | None) -> Scan:
    """The scan, with what a workload needs in place of each command that would not run."""
    saved = SavedOptions.read(None)

    def needs_of(row: RankedWorkload) -> str | None:
        request = TuningRequest(
            workload=f"{row.ref.kind.lower()}/{row.ref.name}",
            namespace=row.ref.namespace,
            saved=saved,
            run=RunOptions(context=context, new=True),
        )
        try:
            _ = Tuning(request).outline
        except KubetrialError as error:
            return redact(str(error))
        return None

    candidates = [row for row in scan.rows if row.tunable]
    needs: dict[Ref, str | None] = {row.ref: _UNCHECKED for row in candidates}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        checked = candidates[:MOST_CHECKED]
        needs |= zip((row.ref for row in checked), pool.map(needs_of, checked), strict=True)
    return replace(scan, rows=[replace(row, needs=needs.get(row.ref)) for row in scan.rows])
