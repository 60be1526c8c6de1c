"""One experiment's document, taken from a tree to a checked model."""

from collections.abc import Iterable

from kubetrial.files.checks.metrics import check_metrics
from kubetrial.files.checks.rendering import check_templates
from kubetrial.files.checks.space import check_parameters, check_space
from kubetrial.files.checks.trials import (
    check_identity,
    check_namespaces,
    check_patches,
    check_setup,
    check_trial,
)
from kubetrial.files.checks.week import check_week
from kubetrial.files.problems import Finding, Problems, build
from kubetrial.files.redsky.layouts import API_VERSIONS, upgrade
from kubetrial.files.sources import Documents
from kubetrial.files.syntax import Node, Note, Path, suggestion
from kubetrial.spec import Experiment

_CHECKS = (
    check_identity,
    check_namespaces,
    check_parameters,
    check_metrics,
    check_patches,
    check_trial,
    check_setup,
    check_week,
)


def build_experiment(root: Node, documents: Documents) -> Experiment | None:
    """As much of the experiment as is valid. All that is wrong goes to the documents' problems."""
    problems = documents.problems
    version = root.get("apiVersion")
    known = version.value in API_VERSIONS
    if not known:
        fix = suggestion(version.value, API_VERSIONS)
        problems.error(version, f"an Experiment has no version {version.value}; {fix}")
    earlier = len(problems.faulty)
    upgrade(root, problems)
    experiment = build(Experiment, root, problems)
    if experiment is None:
        return None
    cut = [node.path for node in problems.faulty[earlier:]]
    for check in _CHECKS:
        _report(check(experiment), root, problems, cut)
    if _is_sound(root, problems, earlier, "parameters"):
        _report(check_space(experiment), root, problems, cut)
    if known:
        render = _is_sound(root, problems, earlier, "parameters", "constraints", "week")
        for note in check_templates(experiment, root, documents.lines, render=render):
            _add(note, problems, cut)
    return _with_typed_baselines(experiment)


def _report(findings: Iterable[Finding], root: Node, problems: Problems, cut: list[Path]) -> None:
    for path, message, fatal in findings:
        _add(Note(root.get(*path), message, fatal), problems, cut)


def _add(note: Note, problems: Problems, cut: list[Path]) -> None:
    """Unless it may only follow from something invalid having been cut out of the same item."""
    path = note.node.path
    last_index = max((i for i, step in enumerate(path) if isinstance(step, int)), default=None)
    item = path if last_index is None else path[: last_index + 1]
    if not any(item[: len(gone)] == gone[: len(item)] for gone in cut):
        problems.add(note)


def _is_sound(root: Node, problems: Problems, since: int, *fields: str) -> bool:
    paths = [root.get("spec", field).path for field in fields]
    faulty = problems.faulty[since:]
    unharmed = not any(node.path[: len(path)] == path for node in faulty for path in paths)
    return unharmed and bool(root.get("spec", "parameters").items)


def _with_typed_baselines(experiment: Experiment) -> Experiment:
    parameters = tuple(
        p.model_copy(update={"baseline": p.cast(p.baseline)})
        if p.baseline is not None and p.admits(p.baseline)
        else p
        for p in experiment.spec.parameters
    )
    return experiment.with_spec(parameters=parameters)
