"""Trials and queries rendered from small experiments."""

from datetime import UTC, datetime, timedelta
from functools import cache

from kubetrial.files import parse_assignments
from kubetrial.files.templates import PodSpan, QueryContext, Window, render_query, render_trial
from kubetrial.spec import Experiment
from tests.files.support import GO, document

START = datetime(2024, 1, 1, tzinfo=UTC)
PARAMETERS = [
    {"name": "cpu", "min": 500, "max": 2000},
    {"name": "ratio", "min": 0.00001, "max": 1},
    {"name": "gc.mode", "values": ["on", "1.10"]},
]


def experiment_of(version=GO, **spec):
    """Not checked by the reader, so that rendering's own errors can be seen."""
    return Experiment.model_validate(document(version, parameters=PARAMETERS, **spec))


def trial_of(*settings, number=7, **spec):
    experiment = experiment_of(**spec)
    assignments = parse_assignments(experiment, settings)
    return render_trial(experiment, assignments, number=number, namespace="lab")


def pod(name, cpu="500m", memory="1Gi", **labels):
    container = {"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    metadata = {"name": name, "namespace": "lab", "labels": labels}
    return {"metadata": metadata, "spec": {"containers": [container]}}


PODS = (
    PodSpan(pod("web-1", app="web"), 1),
    PodSpan(pod("web-2", memory="2Gi", app="web"), 0.5),
    PodSpan(pod("db.0", cpu="2", app="db", tier="3"), 1),
    PodSpan(pod("idle", cpu="0", memory="0", app="idle"), 1),
)


@cache
def _plain(version):
    return experiment_of(version), trial_of(version=version)


def query(text, version=GO, target=None):
    experiment, trial = _plain(version)
    window = Window(START, START + timedelta(seconds=119.6))
    return render_query(experiment, text, QueryContext(trial, window, target, lambda: PODS))
