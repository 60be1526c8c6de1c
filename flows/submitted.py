"""Reads a served experiment's parameters. They come over the network, so they name no file."""

import os

from kubetrial.blocks import read_scheduler
from kubetrial.errors import InputError
from kubetrial.reader import load_experiment
from kubetrial.reader.scheduler import SchedulerFile, read_schedulers
from kubetrial.spec import Experiment
from kubetrial.store import Database, Experiments

ALLOW_LOCAL = "KUBETRIAL_ALLOW_LOCAL"


def submitted_experiment(text: str, local: bool) -> Experiment:
    """The saved experiment of this name, or the one that this text describes."""
    if local and not os.environ.get(ALLOW_LOCAL):
        raise InputError("local runs are off here; start the server with `kubetrial serve --local`")
    if saved := Experiments(Database()).definition(text.strip()):
        return Experiment.model_validate(saved)
    if not any(mark in text for mark in "\n{"):
        raise InputError(f"no experiment is saved as {text!r}; paste its YAML instead")
    experiment = load_experiment(f"{text}\n")
    if any(obj["kind"] == "Secret" for obj in experiment.resources):
        raise InputError(
            "the pasted YAML has a Secret, which Prefect has now stored with this run; "
            "create the Secret with kubectl instead, and delete this run"
        )
    return experiment


def submitted_scheduler(text: str | None) -> SchedulerFile | None:
    """The scheduler that this text describes, or the saved one or the block that it names."""
    if not (text := (text or "").strip()):
        return None
    if saved := Experiments(Database()).scheduling(text):
        return SchedulerFile((saved,), ())
    if any(mark in text for mark in "\n{:"):
        return read_schedulers(f"{text}\n", pasted=True)
    return read_schedulers(f"{read_scheduler(text)}\n")
