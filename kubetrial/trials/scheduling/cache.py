"""Reusing the result of an identical trial.

Two trials are identical if their rendered inputs are, and so were the objects before the patches.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

from kubetrial.errors import Fault, KubetrialError
from kubetrial.files.templates import render_placement, render_trial
from kubetrial.spec import Experiment, Metadata
from kubetrial.spec.objects import Object
from kubetrial.store import Fingerprint, Fingerprints, TrialRecord, now
from kubetrial.trials import status
from kubetrial.trials.backend import WorkerBackend
from kubetrial.trials.compatibility import measuring
from kubetrial.trials.context import RunContext
from kubetrial.trials.scheduling.workers import RegisteredWorker

_ANY = "any"


class ResultCache:
    """Looks up and records the results that identical trials can share."""

    def __init__(self, run: RunContext) -> None:
        self._run, self._fingerprints = run, Fingerprints(run.lock.database)

    def note(self, trial: TrialRecord, worker: RegisteredWorker) -> str:
        """Record what an attempt is about to measure. Returns the key of its result."""
        run, fingerprint = self._run, next(self._on(trial, [worker]), None)
        self._fingerprints.save(run.lock, run.record.id, trial.number, fingerprint)
        return "".join(fingerprint or ())

    def key(self, trial: TrialRecord, workers: Sequence[RegisteredWorker]) -> str:
        """The key of the result that the trial would accept in place of its own."""
        return "".join(next(self._on(trial, workers[:1]), ()))

    def cached(self, trial: TrialRecord, workers: Sequence[RegisteredWorker]) -> TrialRecord | None:
        """The trial with a stored result, if one holds for any of the workers."""
        inputs = _inputs(self._run.record.definition, trial)
        known = {p.targets: p for p in reversed(list(self._fingerprints.precedents(inputs)))}
        for fingerprint in self._on(trial, workers) if known else ():
            if found := known.get(fingerprint.targets):
                return self.adopted(trial, _result(found.trial, found.experiment, found.round))
        return None

    def result(self, trial: TrialRecord) -> Object:
        """A finished trial of ours, for those that have joined it."""
        return _result(trial, self._run.record.name, self._run.record.round)

    def adopted(self, trial: TrialRecord, result: Object) -> TrialRecord:
        """The trial, finished with another's result. Its own bounds judge the values."""
        source = TrialRecord.model_validate(result["trial"])
        trial = trial.but(
            values=source.values,
            load_report=source.load_report,
            usage=source.usage,
            pod_counts=source.pod_counts,
            startup_seconds=source.startup_seconds,
            start_time=source.start_time,
            completion_time=source.completion_time,
            started_at=now(),
            finished_at=now(),
            reason="",
            message=f"reused from {result['source']}",
        )
        fault: Fault | None = Fault(source.reason, source.message, source.logs)
        if source.values:
            fault = status.broken_bound(self._run.record.definition, trial, self._run.trials)
        if fault is None:
            return status.completed(trial)
        fault = Fault(fault.reason, f"{fault.message} ({trial.message})", fault.logs)
        return status.failed(trial, fault, "configuration")

    def _on(self, trial: TrialRecord, workers: Sequence[RegisteredWorker]) -> Iterator[Fingerprint]:
        """For each worker whose targets can be read now. The trial itself will meet the rest."""
        experiment = self._run.record.definition
        for worker in workers:
            session = self._run.sessions[worker.context]
            if isinstance(backend := session.backend, WorkerBackend) and not session.silence():
                with suppress(KubetrialError, OSError):
                    rendered = render_trial(
                        experiment, trial.assignments, number=trial.number, namespace=worker.place
                    )
                    targets = _digest([backend.address, backend.originals(experiment, rendered)])
                    yield Fingerprint(_inputs(experiment, trial), targets)


def _result(trial: TrialRecord, experiment: str, round_: int) -> Object:
    source = f"trial {trial.number} of {experiment}, round {round_}"
    return {"source": source, "trial": trial.but(conditions=(), patch_operations=()).to_object()}


def _inputs(experiment: Experiment, trial: TrialRecord) -> str:
    """The names of the experiment, the trial and the namespace make no difference."""
    nameless = experiment.model_copy(update={"metadata": Metadata(name=_ANY)})
    rendered = render_trial(nameless, trial.assignments, number=0, namespace=_ANY)
    properties, _ = render_placement(nameless, trial.assignments, number=0)
    how = {key: part for key, part in measuring(experiment).items() if key != "patches"}
    return _digest([asdict(rendered), properties, how, experiment.resources])


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=repr).encode()).hexdigest()
