"""How much of a month the pods of a Job or a CronJob run for, from the Jobs that still exist."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from statistics import fmean

from cronsim import CronSim, CronSimError

from kubetrial.spec.objects import Object, Ref, dig, parse_time

_MONTH = timedelta(days=365 / 12)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class JobRuns:
    """The time that each Job's pods took, filed under its CronJob if it has one."""

    def __init__(self, jobs: Iterable[Object], now: datetime) -> None:
        self._cron_jobs: dict[Ref, Ref] = {}
        self._runs: dict[Ref, list[tuple[bool, float]]] = defaultdict(list)
        for job in jobs:
            if parent := cron_job_of(job):
                self._cron_jobs[Ref.of(job)] = parent
            if started := dig(job, "status", "startTime"):
                ended = _end_of(job)
                seconds = ((ended or now) - parse_time(started)).total_seconds()
                run = (ended is not None, seconds * _width(job["spec"]))
                self._runs[parent or Ref.of(job)].append(run)

    def workload_of(self, owner: Ref) -> Ref:
        return self._cron_jobs.get(owner, owner)

    def pods(self, workload: Object) -> float:
        """The pods that run at once, on average over a month. A lone Job counts as run once."""
        runs, spec = self._runs.get(Ref.of(workload)), workload["spec"]
        if not runs or spec.get("suspend"):
            return 0
        ended = [seconds for over, seconds in runs if over]
        share = fmean(ended or [seconds for _, seconds in runs]) / _MONTH.total_seconds()
        if workload["kind"] == "Job":
            return min(share, _width(spec))
        pods = share * runs_a_month(spec["schedule"])
        overlapping = spec.get("concurrencyPolicy", "Allow") == "Allow"
        return pods if overlapping else min(pods, _width(spec["jobTemplate"]["spec"]))


def cron_job_of(job: Object) -> Ref | None:
    for owner in dig(job, "metadata", "ownerReferences", default=()):
        if owner["kind"] == "CronJob":
            return Ref("batch/v1", "CronJob", job["metadata"]["namespace"], owner["name"])
    return None


@cache
def runs_a_month(schedule: str) -> float:
    """Times a day by days a month, which is far quicker than counting a month of minutes."""
    fields = [field for field in schedule.replace("?", "*").split() if "TZ=" not in field]
    if fields[0] == "@every":
        parts = re.findall(r"([\d.]+)(h|m(?!s)|s)", fields[1])
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        return _MONTH.total_seconds() / max(seconds, 1)
    minute, hour, *days = _MACROS.get(fields[0], " ".join(fields)).split()
    start = datetime(2024, 12, 31, 23, 59, tzinfo=UTC)
    try:
        daily = CronSim(f"{minute} {hour} * * *", start)
        dates = islice(CronSim(" ".join(("0 0", *days)), start), 365)
        return len(daily.minutes) * len(daily.hours) * sum(d.year == 2025 for d in dates) / 12
    except CronSimError:  # Kubernetes accepts dates that never come, such as 31 February
        return 0


def _end_of(job: Object) -> datetime | None:
    for condition in dig(job, "status", "conditions", default=()):
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return parse_time(condition["lastTransitionTime"])
    return None


def _width(job_spec: Object) -> int:
    parallelism = int(job_spec.get("parallelism", 1))
    return min(parallelism, int(job_spec.get("completions", parallelism)))
