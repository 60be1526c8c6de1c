"""Reads a served flow's parameters. They come over the network, so they name no file."""

import os
import re

from prefect.runtime import flow_run

from kubetrial.blocks import read_scheduler
from kubetrial.errors import InputError
from kubetrial.files import load_experiment
from kubetrial.files.scheduler import SchedulerFile, read_schedulers
from kubetrial.flows.served import ALLOW_LOCAL
from kubetrial.prefect_internals import is_generated_name
from kubetrial.spec import Experiment
from kubetrial.store import LOCAL, Database, Experiments
from kubetrial.tasks.form_fields import quoted_title, reading_field
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.saved_options import options_from, overlaid
from kubetrial.workloads.scan.options import HistoryOptions


def is_pasted(text: str) -> bool:
    """Whether this is a document's text, and not a saved name."""
    return any(mark in text.strip() for mark in "\n{")


def chosen_run_name() -> str | None:
    """The name that the user gave this run, unless Prefect made it up."""
    name = flow_run.name
    return None if not name or is_generated_name(name) else str(name)


def submitted_namespace(text: str | None) -> str | None:
    """Checked here, as Prefect would answer a pattern in the form with a regular expression."""
    name = (text or "").strip()
    if name and not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise InputError(
            f"{quoted_title('namespace')}: “{name:.80}” cannot name a namespace; "
            "use up to 63 lower-case letters, digits and inner hyphens"
        )
    return name or None


def submitted_source(text: str | None) -> str | None:
    """The change that a form gives: a VPA's name or a file's text, and never a path."""
    source = (text or "").strip()
    if is_pasted(source):
        return f"{source}\n"
    if source and not re.fullmatch(r"vpa/[a-z0-9][a-z0-9.-]*", source):
        raise InputError(f"{quoted_title('source')}: give vpa/NAME, or paste the file's text")
    return source or None


def submitted_options(text: str | None) -> WorkloadOptions:
    """The options of `tune` that this YAML gives."""
    given = options_from(text or "", quoted_title("options"), prices=True)
    return overlaid(WorkloadOptions(), given)


def submitted_history(url: str | None, labels: str | None, days: float | None) -> HistoryOptions:
    each_label = [label.strip() for label in (labels or "").split(",")]
    return HistoryOptions(
        prometheus=(url or "").strip() or None,
        prometheus_label=tuple(filter(None, each_label)),
        days=days,
    )


def submitted_experiment(
    text: str, local: bool, namespace: str | None = None, context: str | None = None
) -> Experiment:
    """The saved experiment of this name, or the one that this text describes."""
    if local and not os.environ.get(ALLOW_LOCAL):
        raise InputError(
            "local runs are off here; drop --local, or have the server started with "
            "`kubetrial serve --local`"
        )
    where = (LOCAL if local else _server_of(context), (namespace or "").strip())
    if saved := Experiments(Database()).definition(text.strip(), *where):
        return Experiment.model_validate(saved)
    if not is_pasted(text):
        raise InputError(
            f"{quoted_title('experiment')}: no experiment is saved as “{text.strip():.100}”; "
            "pick a saved one, or paste its YAML"
        )
    with reading_field("experiment"):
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
    with reading_field("scheduler"):
        if any(mark in text for mark in "\n{:"):
            return read_schedulers(f"{text}\n", pasted=True)
        return read_schedulers(f"{read_scheduler(text)}\n")


def _server_of(context: str | None) -> str:
    """Empty if there is no such context, which the run's own checks will explain."""
    from kubetrial.kube.client.kubeconfig import Kubeconfig  # slow to import

    try:
        return Kubeconfig.load(context).server
    except InputError:
        return ""
