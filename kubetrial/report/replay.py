"""What a verdict says about a replay: how like production it was, and where it was not."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from kubetrial.search.likeness import Likeness
from kubetrial.spec import Experiment
from kubetrial.spec.logged_traffic import LoggedTraffic
from kubetrial.store import TrialRecord

_CLEARLY_LESS = 0.5


class ReplayRemarks(NamedTuple):
    """Sentences for a verdict's lists of the same names."""

    evidence: list[str]
    gaps: list[str]


def replay_remarks(experiment: Experiment, trials: Sequence[TrialRecord]) -> ReplayRemarks:
    """Both lists are empty for any other load, and until the baseline has run."""
    traffic, remarks = experiment.spec.scope.traffic, ReplayRemarks([], [])
    baseline = [t for t in trials if t.counts and t.assignments == experiment.baseline]
    reports = [trial.load_report for trial in baseline if trial.load_report]
    if traffic is None or not reports:
        return remarks

    likeness = Likeness.measured(traffic, reports)
    remarks.evidence.append(f"The replay reproduces {likeness.shares}.")
    remarks.gaps.extend(likeness.gaps)
    if traffic.sent_urls < _CLEARLY_LESS * traffic.distinct_urls:
        remarks.gaps.append(
            f"A trial requests {traffic.sent_urls:,} of the log's {traffic.distinct_urls:,} "
            "distinct URLs, so a cache may grow larger in production. A longer --duration "
            "requests more."
        )

    per_run = [_cpu_ms_per_request(experiment, traffic, trial) for trial in baseline]
    known, live = [ms for ms in per_run if ms is not None], traffic.cpu_ms_per_request
    if known:
        in_pods = "an unknown amount in the live pods"
        if live is not None:
            in_pods = f"about {_ms(live)} in the live pods"
        remarks.evidence.append(
            f"A request takes about {_ms(fmean(known))} of CPU in the replay, and {in_pods}."
        )
    if known and live and fmean(known) < _CLEARLY_LESS * live:
        remarks.gaps.append(
            "The live pods take over twice the replay's CPU for a request, so they may do work "
            "that it does not cause."
        )
    return remarks


def _cpu_ms_per_request(
    experiment: Experiment, traffic: LoggedTraffic, trial: TrialRecord
) -> float | None:
    workload, report = experiment.spec.scope.workload, trial.load_report
    if not (workload and report and report.requests and trial.start_time and trial.completion_time):
        return None
    seconds = (trial.completion_time - trial.start_time).total_seconds()
    pods = next((c.mean for c in trial.pod_counts or () if c.workload == workload.name), 1)
    for used in trial.usage or ():
        is_main = (used.workload, used.container) == (workload.name, traffic.container)
        if is_main and used.cpu_millicores is not None:
            requests = report.requests + traffic.untimed_requests
            return used.cpu_millicores * pods * seconds / requests
    return None


def _ms(milliseconds: float) -> str:
    return f"{milliseconds:,.0f} ms" if milliseconds >= 10 else f"{milliseconds:.2g} ms"
