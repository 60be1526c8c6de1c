"""Templates: names are checked in every branch, and then each is rendered for made-up trials."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from kubetrial.files.checks.metrics import query_doubt, query_fault, url_fault
from kubetrial.files.checks.names import check_labels
from kubetrial.files.checks.trials import TRIAL
from kubetrial.files.resources import check_pod
from kubetrial.files.syntax import Node, Note, Path, suggestion
from kubetrial.files.templates import TemplateError
from kubetrial.files.templates.errors import EvaluationError, LimitExceeded
from kubetrial.files.templates.job import JobPatchError
from kubetrial.files.templates.limits import exceeded
from kubetrial.files.templates.sample import SampleTrial, unknown_names
from kubetrial.spec import Assignments, Experiment, Metric, Patch
from kubetrial.spec.objects import dig, labels_of

_JOB = (*TRIAL, "jobTemplate")
_POD = ("spec", "template")
_MOST_CATEGORIES = 8
MAX_SECONDS_A_FILE = 3


class _Remark(NamedTuple):
    """An error or warning about one template, at a line within that template."""

    message: str
    line: int = 0
    fatal: bool = True


class _TemplateUse(NamedTuple):
    """A template, and how to try it."""

    path: Path
    text: str
    query: bool
    attempt: Callable[[SampleTrial], Iterable[_Remark]]


def check_templates(
    experiment: Experiment, root: Node, lines: tuple[str, ...], *, render: bool
) -> Iterator[Note]:
    """With `render`, which needs sound parameters, the templates are also tried."""
    samples = [SampleTrial(experiment, s) for s in _samples(experiment)] if render else []
    yield from (dangling := list(_check_parameter_refs(experiment, root)))
    sound = not dangling
    deadline = time.thread_time() + MAX_SECONDS_A_FILE
    for use in _uses(experiment):
        locate = partial(_locate, root.get(*use.path), lines)
        try:
            if time.thread_time() > deadline:
                raise exceeded(f"{MAX_SECONDS_A_FILE} s for all of a file's templates")
            notes = [
                Note(locate(error.line, name), str(error), fatal=True)
                for name, error in unknown_names(experiment, use.text, query=use.query)
            ] or [Note(locate(r.line), r.message, r.fatal) for r in _tried(use, samples)]
        except TemplateError as error:
            notes = [Note(locate(error.line), str(error), fatal=True)]
            if isinstance(error, LimitExceeded):  # many such templates would add up
                yield from notes
                return
        sound = sound and not any(note.fatal for note in notes)
        yield from notes
    if samples and sound:
        yield from _check_job(experiment, samples[0], root)


def _check_parameter_refs(experiment: Experiment, root: Node) -> Iterator[Note]:
    parameters = [parameter.name for parameter in experiment.spec.parameters]
    for task in root.get(*TRIAL, "setupTasks").items:
        for value in task.get("helmValues").items:
            name = value.get("valueFrom", "parameterRef", "name")
            if name.value is not None and name.value not in parameters:
                fix = suggestion(name.value, parameters, "add it")
                yield Note(name, f"there is no parameter `{name.value}`; {fix}", fatal=True)


def _samples(experiment: Experiment) -> list[Assignments]:
    """The baseline and the corners of the space, so that most branches are taken."""
    parameters = experiment.spec.parameters
    widest = min(max(len(parameter.values) for parameter in parameters), _MOST_CATEGORIES)
    samples = [
        {p.name: (options := p.values or (p.max, p.min))[turn % len(options)] for p in parameters}
        for turn in range(max(widest, 2))
    ]
    allowed = [s for s in samples if all(c.holds(s) for c in experiment.spec.constraints)]
    chosen = [*filter(None, [experiment.baseline]), *allowed] or samples[:1]
    return [{p.name: p.cast(sample[p.name]) for p in parameters} for sample in chosen]


def _tried(use: _TemplateUse, samples: list[SampleTrial]) -> list[_Remark]:
    remarks: list[_Remark] = []
    for index, sample in enumerate(samples):
        try:
            remarks += use.attempt(sample)
        except EvaluationError as error:
            if index == 0:
                raise
            remarks.append(_Remark(f"with {sample}, {error}", error.line, fatal=False))
        if any(remark.fatal for remark in remarks):
            break
    return remarks


def _uses(experiment: Experiment) -> Iterator[_TemplateUse]:
    for index, patch in enumerate(experiment.spec.patches):
        yield _TemplateUse(
            ("spec", "patches", index, "patch"), patch.patch, False, partial(_patch, patch)
        )
    for index, task in enumerate(experiment.trial.setup_tasks):
        for number, value in enumerate(task.helm_values):
            if value.value_from is None:
                path: Path = (*TRIAL, "setupTasks", index, "helmValues", number, "value")
                yield _TemplateUse(path, value.value, False, partial(_text, value.value))
    placement = experiment.spec.placement
    for name, text in placement.properties.items():
        path = ("spec", "placement", "properties", name)
        yield _TemplateUse(path, str(text), False, partial(_text, str(text)))
    yield _TemplateUse(("spec", "placement", "priority"), str(placement.priority), False, _priority)
    for index, metric in enumerate(experiment.spec.metrics):
        texts = {"query": metric.query, "errorQuery": metric.error_query, "url": metric.url}
        for field, text in texts.items():
            if text.strip():
                fault = url_fault if field == "url" else partial(query_fault, metric)
                attempt = partial(_query, metric, text, fault)
                yield _TemplateUse(("spec", "metrics", index, field), text, True, attempt)


def _patch(patch: Patch, sample: SampleTrial) -> Iterator[_Remark]:
    rendered, notes = sample.patch(patch)
    yield from (_Remark(note.message, note.node.line, note.fatal) for note in notes)
    if rendered.for_job and rendered.conditions:
        yield _Remark(
            "`readinessGates` have no effect on the trial's Job; remove them", fatal=False
        )
    if rendered.target.kind == "Job" and rendered.target.name and not rendered.for_job:
        problem = (
            f"`{rendered.target.name}` is not the trial's Job, so it must exist in the cluster"
        )
        yield _Remark(f"{problem}; to patch the trial's, leave the name out", fatal=False)


def _text(text: str, sample: SampleTrial) -> Iterable[_Remark]:
    sample.text(text)
    return ()


def _priority(sample: SampleTrial) -> Iterable[_Remark]:
    sample.priority()
    return ()


def _query(
    metric: Metric, text: str, fault: Callable[[str], str | None], sample: SampleTrial
) -> Iterator[_Remark]:
    rendered = sample.query(metric, text)
    if rendered is not None and (message := fault(rendered)):
        yield _Remark(message)
    elif rendered is not None and text != metric.url and (doubt := query_doubt(metric, rendered)):
        yield _Remark(doubt, fatal=False)


def _locate(node: Node, lines: tuple[str, ...], line: int, word: str = "") -> Node:
    """The place in the file of a line of a template. Only `|` blocks keep their lines."""
    if not (line and node.span):
        return node
    first, last = node.span[0], node.span[-1]
    if first > node.line and re.search(r"\|[-+\d]*\s*(#.*)?$", lines[first - 2]):
        return replace(node, line=min(first + line - 1, last))
    mentions = (number for number in node.span if word and word in lines[number - 1])
    return replace(node, line=next(mentions, node.line))


def _check_job(experiment: Experiment, sample: SampleTrial, root: Node) -> Iterator[Note]:
    try:
        trial = sample.trial()
    except JobPatchError as error:
        patches = [sample.patch(patch)[0] for patch in experiment.spec.patches]
        yield Note(root.get("spec", "patches", patches.index(error.patch)), str(error), fatal=True)
        return
    template = experiment.trial.job_template
    for path, message, fatal in chain(
        check_labels(labels_of(template), ("metadata", "labels")),
        check_labels(labels_of(dig(template, *_POD)), (*_POD, "metadata", "labels")),
        check_pod(trial.job, (*_POD, "spec")),
    ):
        yield Note(root.get(*_JOB, *path), message, fatal)
    selector = experiment.trial.selector
    if selector and not selector.matches(labels_of(trial.job)):
        message = "`selector` does not match the trial's Job; correct it, or the Job's labels"
        yield Note(root.get(*TRIAL, "selector"), message, fatal=True)
    yield from _check_job_text(root.get(*_JOB), trial.environment)


def _check_job_text(job: Node, environment: dict[str, str]) -> Iterator[Note]:
    for node in job.walk():
        if "{{" in node.text and (".Values" in node.text or "values." in node.text):
            yield Note(node, "`jobTemplate` is not a template; use $(NAME), or a patch of kind Job")
        name = node.get("name").text
        if node.path[-2:-1] == ("env",) and name in environment:
            yield Note(node, f"`{name}` is replaced by the parameter of that name; remove it")
