"""Rerun the search's choice and the baseline, and say what that proves.

The two take turns, so that drift in the cluster touches both alike. A candidate that fails, or
breaks a bound on average, gives way to the next. Every answer is a function of the runs so far, so
confirmation resumes after a restart with no state of its own.
"""

from collections.abc import Mapping, Sequence

from kubetrial.errors import InputError
from kubetrial.search.evidence import Background, Evidence, compare
from kubetrial.search.observations import Observation
from kubetrial.search.recommendation import Recommendation, Verdict
from kubetrial.search.shortlist import Shortlist
from kubetrial.spec import Assignments, Experiment, Value


class Confirmation:
    """Takes `2 * repeats` runs if the first candidate holds, and never more than twice that.

    The seed decides whether the candidate or the baseline goes first.
    """

    def __init__(
        self, experiment: Experiment, searched: Sequence[Observation], repeats: int, seed: int = 0
    ) -> None:
        if repeats < 0:
            raise InputError(f"The number of confirmation runs must be 0 or more, not {repeats}.")
        self._experiment = experiment
        self._baseline = experiment.baseline
        self._searched = tuple(searched)
        self._repeats = repeats
        self._baseline_first = seed % 2 == 1
        self._shortlist = Shortlist(experiment, self._searched)
        self._background = Background(self._searched, self._shortlist.exact)

    def next(
        self, confirmed: Sequence[Observation], running: Sequence[Mapping[str, Value]]
    ) -> Assignments | None:
        """What to start now, if anything. None with nothing running means that it is over."""
        if not self._shortlist.candidates and self._unconfirmed_baseline() is None:
            return None
        turns = [self._candidate(confirmed), self._baseline]
        started = [*(run.assignments for run in confirmed), *running]
        due = [turn for turn in turns if turn is not None and started.count(turn) < self._repeats]
        if self._baseline_first:
            due.reverse()
        return dict(min(due, key=started.count)) if due else None

    def recommendation(self, confirmed: Sequence[Observation]) -> Recommendation | None:
        """The best advice so far, or None if no configuration is known to keep within bounds."""
        candidate = self._candidate(confirmed)
        if candidate is None:
            reason = "held up" if self._shortlist.candidates else "kept within bounds"
            return self._keep_baseline(confirmed, f"no other configuration {reason}")
        if not self._is_done(candidate, confirmed):
            return self._unconfirmed(candidate)
        ours, theirs = (
            self._evidence(candidate, confirmed),
            self._evidence(self._baseline, confirmed),
        )
        if self._baseline is None:
            summary = "These settings held up when run again; there is no baseline to compare with."
            return _recommend(candidate, ours, theirs, "no baseline", summary)
        if not self._is_done(self._baseline, confirmed):
            return self._unconfirmed(candidate)
        if theirs.holds() and not ours.changes(theirs, better=True, proven=False):
            return self._keep_baseline(confirmed, "the best alternative did no better")
        return _recommend(candidate, ours, theirs, *compare(ours, theirs))

    def _candidate(self, confirmed: Sequence[Observation]) -> Assignments | None:
        """The first candidate that the runs have not ruled out."""
        for candidate in self._shortlist.candidates:
            evidence = self._evidence(candidate, confirmed)
            if evidence.holds() if self._is_done(candidate, confirmed) else not evidence.failures:
                return candidate
        return None

    def _is_done(self, assignments: Assignments, confirmed: Sequence[Observation]) -> bool:
        return 0 < self._repeats <= sum(run.assignments == assignments for run in confirmed)

    def _keep_baseline(
        self, confirmed: Sequence[Observation], reason: str
    ) -> Recommendation | None:
        if self._baseline is None or not self._is_done(self._baseline, confirmed):
            return self._unconfirmed_baseline()
        evidence = self._evidence(self._baseline, confirmed)
        if not evidence.holds():
            return None
        summary = f"No proven gain: keep the baseline, as {reason}."
        return _recommend(self._baseline, evidence, evidence, "no proven gain", summary)

    def _unconfirmed_baseline(self) -> Recommendation | None:
        evidence = self._evidence(self._baseline, self._searched)
        if self._baseline is None or not evidence.holds():
            return None
        summary = "Unconfirmed: keep the baseline, as the search found nothing better."
        return _recommend(self._baseline, evidence, evidence, "unconfirmed", summary)

    def _unconfirmed(self, candidate: Assignments) -> Recommendation | None:
        ours = self._evidence(candidate, self._searched)
        theirs = self._evidence(self._baseline, self._searched)
        if theirs.holds() and not ours.changes(theirs, better=True, proven=False):
            return self._unconfirmed_baseline()
        summary = "Unconfirmed: these settings looked best in the search, but that may be luck."
        return _recommend(candidate, ours, theirs, "unconfirmed", summary)

    def _evidence(self, assignments: Assignments | None, runs: Sequence[Observation]) -> Evidence:
        matching = [run for run in runs if run.assignments == assignments]
        return Evidence(self._experiment, matching, self._background)


def _recommend(
    assignments: Assignments, ours: Evidence, baseline: Evidence, verdict: Verdict, summary: str
) -> Recommendation:
    return Recommendation(
        assignments=assignments,
        values=ours.estimates(),
        baseline=baseline.estimates() or None,
        confirmed=verdict != "unconfirmed",
        verdict=verdict,
        summary=summary,
    )
