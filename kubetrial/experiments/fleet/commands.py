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
from kubetrial.workloads.saved_options import SavedOptions
from kubetrial.workloads.scan.ranking import RankedWorkload
from kubetrial.workloads.scan.run import Scan

MOST_CHECKED = 20
_AT_ONCE = 4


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
    checked, passed_over = candidates[:MOST_CHECKED], candidates[MOST_CHECKED:]
    revised = {row.ref: replace(row, is_passed_over=True) for row in passed_over}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for row, needs in zip(checked, pool.map(needs_of, checked), strict=True):
            revised[row.ref] = replace(row, needs=needs)
    warnings = list(scan.warnings)
    if passed_over:
        warnings.append(
            f"only the first {MOST_CHECKED} workloads get a command, as each is checked for a "
            "load; for the others, narrow the scan with -n or -l, or let `tune` say what they need"
        )
    return replace(scan, rows=[revised.get(row.ref, row) for row in scan.rows], warnings=warnings)
