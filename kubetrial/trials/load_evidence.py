"""Judges a trial's load by what happened: whether it can prove anything, and what failed in it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from kubetrial.metrics.query import LoadRuns
from kubetrial.spec import Experiment
from kubetrial.spec.load_report import LoadReport
from kubetrial.spec.usage import IDLE_MILLICORES
from kubetrial.store import TrialRecord, TrialRole
from kubetrial.trials.controls import control_of

_LOGIN_PAGE = re.compile(r"log[-_]?[io]n|sign[-_]?in|auth(?!or\b|ors)|sso|saml|session", re.I)
_MOST_CAUSES_NAMED = 3
_LEAST_SHARE_RECEIVED = 0.25
"""Of the bytes that a load sent. The rest may go to others, such as a server for logins."""
_STRAY_BYTES = 256
"""By which the count may be off, as a probe may fall on either side of a sample."""


def runs_to_compare(
    experiment: Experiment, trial: TrialRecord, stored: Sequence[TrialRecord]
) -> LoadRuns:
    """The reports of the trial's settings, its own included, and those of the baseline.

    The baseline itself has nothing to be compared with. Side by side, only those of its runs count
    that were the controls of these, as the others show the machine at another speed.
    """
    earlier = [t for t in stored if t.counts and t.values and t.number != trial.number]
    earlier = [other for other in earlier if other.role != TrialRole.SOAK]
    runs = [other for other in (*earlier, trial) if other.assignments == trial.assignments]
    baseline = [t for t in earlier if t.assignments == experiment.baseline != trial.assignments]
    if experiment.spec.search.side_by_side:
        controls = [control_of(experiment, run, earlier) for run in runs]
        baseline = [other for other in baseline if other in controls]
    return LoadRuns(
        [run.load_report for run in runs if run.load_report],
        [run.load_report for run in baseline if run.load_report],
    )


def why_it_proves_nothing(trial: TrialRecord) -> str | None:
    """What kept the load from testing the settings, and how to get one that does."""
    report = trial.load_report
    if trial.load and (evidence := _sign_of_missing(trial)):
        return (
            f"the load did not reach the pods on trial: {evidence}; have it use the name of their "
            "Service, or pass that in the variable that it reads, with --env"
        )
    if report and (target := _turned_away_to(report)):
        return (
            f"most requests were redirected to {target}, so the service did none of its work; "
            "give a path that it serves, a session with --header 'Cookie: secret:NAME/KEY', "
            "or a script that logs in, with --k6 or --locust"
        )
    if report and not report.times_replies:
        return (
            "k6 times no replies of this script, only whole sessions, whose length the script "
            "sets; it needs a threshold of its own, on a Trend to which it adds each reply's time"
        )
    return None


def why_nothing_was_timed(experiment: Experiment, measured: Collection[str]) -> str | None:
    """A load whose figures are all optional must still print one, or no bound would apply."""
    printed = [metric.name for metric in experiment.spec.metrics if metric.type == "log"]
    if not (experiment.trial.load and printed) or set(printed) & set(measured):
        return None
    return (
        "the load printed no figure, and no job was seen to pass through a queue; have the Job "
        "enqueue jobs for the worker, or print p95_ms=NUMBER"
    )


def what_failed(report: LoadReport | None) -> str:
    """The commonest failures and the thresholds that were crossed, or nothing if all went well."""
    if report is None:
        return ""
    commonest = Counter(report.failures).most_common(_MOST_CAUSES_NAMED)
    named = [f"{cause} ({count} of {report.requests} requests)" for cause, count in commonest]
    if more := len(report.failures) - len(commonest):
        named.append(f"{more} more")
    named += [f"threshold {threshold}" for threshold in report.crossed_thresholds]
    return f"what failed: {', '.join(named)}" if named else ""


def _sign_of_missing(trial: TrialRecord) -> str | None:
    """What the pods' own counters show, if it is that the load went elsewhere.

    A user's Job does not say how much it sent, and one short request may start much work. So it has
    missed only if the pods neither received anything nor worked.
    """
    counted = [used for used in trial.usage or () if used.received_bytes is not None]
    if not counted:
        return None
    received = max(used.received_bytes or 0 for used in counted)
    is_direct = trial.load and not trial.load.is_indirect
    if is_direct and (sent := trial.load_report and trial.load_report.sent_bytes):
        has_missed = received + _STRAY_BYTES < _LEAST_SHARE_RECEIVED * sent
        return f"it sent {sent:,} bytes, and they received {received:,.0f}" if has_missed else None
    cpu = max(used.cpu_millicores or 0 for used in counted)
    if received < _STRAY_BYTES and cpu < IDLE_MILLICORES:
        return f"they received {received:,.0f} bytes, and used {cpu:.0f}m of CPU"
    return None


def _turned_away_to(report: LoadReport) -> str | None:
    """The page to which the service sent most requests instead of serving them.

    A service may exist to redirect, and a script may follow redirects to real pages. So this
    takes a login page, or else one single page that the load never even asked for.
    """
    answers = [answer for route in report.routes.values() for answer in route.answers]
    targets: Counter[str] = Counter()
    unfollowed: Counter[str] = Counter()
    for answer in filter(lambda each: each.redirect, answers):
        targets[answer.redirect] += answer.count
        if answer.status >= 300 and "*" not in answer.redirect:
            unfollowed[answer.redirect] += answer.count
    total = sum(answer.count for answer in answers)
    for target, count in targets.most_common(1):
        if (_LOGIN_PAGE.search(target) and 2 * count > total) or unfollowed[target] == total:
            return target
    return None
