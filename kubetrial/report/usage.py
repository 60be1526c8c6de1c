"""What the application used, in words and tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from kubetrial.report.summary import number, span
from kubetrial.search import Recommendation
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.usage import ContainerUsage
from kubetrial.store import TrialRecord


def by_container(
    trials: Iterable[TrialRecord],
) -> dict[str, list[tuple[TrialRecord, ContainerUsage]]]:
    """Under names such as `web/app`, the trials in which anything was measured of it."""
    found = defaultdict(list)
    for trial in trials:
        for used in trial.usage or ():
            if used.cpu_millicores is not None or used.peak_memory_mib is not None:
                found[f"{used.workload}/{used.container}"].append((trial, used))
    return dict(found)


def usage_lines(trials: Sequence[TrialRecord]) -> dict[str, str]:
    """Usage over some runs of one configuration, by what it is of: means, but the highest peak."""
    lines = {}
    for name, runs in by_container(trials).items():
        each = [used for _, used in runs]
        if cpu := _known(u.cpu_millicores for u in each):
            shares = _known(u.throttled_share for u in each)
            throttled = (
                f", throttled {fmean(shares):.0%}" if shares and fmean(shares) >= 0.005 else ""
            )
            lines[f"{name} CPU"] = _of(fmean(cpu), each[-1].cpu_request_millicores, "m") + throttled
        if peaks := _known(u.peak_memory_mib for u in each):
            growth = _growth(each)
            climbing = f", climbing {growth:.1f} MiB a minute" if growth else ""
            peak = _of(max(peaks), each[-1].memory_request_mib, "Mi")
            if any(used.peak_is_sampled for used in each):
                peak = f"at least {peak} (sampled)"
            lines[f"{name} peak memory"] = peak + climbing
    counts = [count for trial in trials for count in trial.pod_counts or ()]
    for workload in dict.fromkeys(count.workload for count in counts):
        own = [count for count in counts if count.workload == workload]
        fewest, most = min(c.min for c in own), max(c.max for c in own)
        varied = f" on average, from {fewest} to {most}" if fewest < most else ""
        lines[f"{workload} pods"] = f"{fmean(c.mean for c in own):.3g}{varied}"
    if startups := _known(trial.startup_seconds for trial in trials):
        lines["start-up"] = span(fmean(startups))
    return lines


def usage_table(
    experiment: Experiment, trials: Sequence[TrialRecord], best: Recommendation | None
) -> list[list[str]]:
    """The usage of the baseline and of the recommendation, header first. Empty if there is none."""
    settings = {"baseline": experiment.baseline}
    if best and best.assignments != experiment.baseline:
        settings["best"] = best.assignments
    columns = {title: usage_lines(_runs(trials, each)) for title, each in settings.items()}
    columns = {title: lines for title, lines in columns.items() if lines}
    names = dict.fromkeys(name for lines in columns.values() for name in lines)
    rows = [[name, *(lines.get(name, "") for lines in columns.values())] for name in names]
    return [["used, of requested", *columns], *rows] if rows else []


def _runs(trials: Sequence[TrialRecord], assignments: Assignments | None) -> list[TrialRecord]:
    return [t for t in trials if t.counts and t.values and t.assignments == assignments]


def _growth(runs: Sequence[ContainerUsage]) -> float:
    """The median, so that one odd run among several decides nothing."""
    return median(_known(used.memory_growth_mib_per_minute for used in runs) or [0])


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _of(used: float, requested: float | None, unit: str) -> str:
    shown = f"{used:.{1 if used < 10 else 0}f}{unit}"
    return f"{shown} of {number(requested)}{unit}" if requested else shown
