"""Whole files: sorts their documents by kind, and reads each with the reader for that kind."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubetrial.files.experiment import build_experiment
from kubetrial.files.hosting import KIND as HOSTING
from kubetrial.files.hosting import POLICY_KIND, HostingFile, build_hosting, with_policies_moved
from kubetrial.files.inference import with_meaning
from kubetrial.files.problems import Problems
from kubetrial.files.redsky.layouts import API_VERSIONS
from kubetrial.files.resources import read_resource, remember_secrets
from kubetrial.files.scheduler import build_schedulers, is_scheduler_file
from kubetrial.files.sources import Documents, Source, read_documents
from kubetrial.files.syntax import Node, suggestion
from kubetrial.spec import API_VERSION, Experiment

logger = logging.getLogger("kubetrial")


@dataclass(frozen=True)
class Reading:
    """An experiment that was read from a file, with the warnings about that file."""

    experiment: Experiment
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Validation:
    """What `validate` says of a file that has no errors."""

    summary: str
    """One line that says what the file holds."""
    warnings: tuple[str, ...]


class Kind(NamedTuple):
    """One of our own kinds of document. Any other is taken for a Kubernetes object."""

    read: Callable[[Node, Documents], Any]
    describe: Callable[[Any], str]


def _describe_experiment(experiment: Experiment) -> str:
    spec = experiment.spec
    counts = {"parameter": spec.parameters, "metric": spec.metrics, "patch": spec.patches}
    parts = [_counted(len(items), noun) for noun, items in counts.items()]
    return f"Experiment {experiment.name} ({', '.join(parts)}, budget {experiment.budget})"


def _describe_hosting(file: HostingFile | None) -> str:
    if file is None:
        return f"a {HOSTING}"
    spec = file.deployment.spec
    parts = [
        _counted(len(spec.models), "model"),
        _counted(len(spec.production_variants), "variant"),
    ]
    return f"{HOSTING} {file.deployment.name} ({', '.join(parts)})"


_KINDS = {
    "Experiment": Kind(build_experiment, _describe_experiment),
    HOSTING: Kind(build_hosting, _describe_hosting),
}
_OUR_GROUPS = {version.partition("/")[0] for version in API_VERSIONS}


def read_experiment(source: Source | Experiment, *, strict: bool = False) -> Reading:
    """The one experiment in a path, `-`, text, dict or model, with the source's other documents.

    Raises `InputError`, which lists every error. If `strict`, warnings are errors too.
    """
    source, directory = _as_documents(source)
    documents = read_documents(source, strict=strict)
    return _experiment_in(documents, _read(documents), directory)


def read_hosting(source: Source, *, strict: bool = False) -> HostingFile:
    """The one HostingDeployment in a path, `-`, text or dict. Raises `InputError`."""
    documents = read_documents(source, strict=strict)
    return _hosting_in(documents, _read(documents))


def read_either(source: Source, *, strict: bool = False) -> Reading | HostingFile:
    """An experiment or a HostingDeployment, for the commands that take both."""
    documents = read_documents(source, strict=strict)
    read = _read(documents)
    kinds = {kind for _, kind, _ in read}
    if kinds & {HOSTING, POLICY_KIND} and "Experiment" not in kinds:
        return _hosting_in(documents, read)
    return _experiment_in(documents, read, "")


def _hosting_in(documents: Documents, read: "_Read") -> HostingFile:
    problems = documents.problems
    first = next((entry for entry in read if entry[1] == HOSTING), None)
    for node, kind, _ in (entry for entry in read if first and entry is not first):
        problems.error(node, f"a {HOSTING} must be alone in its file; move this {kind} out")
    if not first and not problems.faulty:
        problems.error(read[0][0], f"there is no {HOSTING} here, only {_summary(read)}; add one")
    problems.conclude()
    assert first, "or there was an error"
    file: HostingFile = first[2]
    return file


def _experiment_in(documents: Documents, read: "_Read", directory: str) -> Reading:
    problems = documents.problems
    for node in (node for node, kind, _ in read if kind == HOSTING):
        problems.error(node, f"a {HOSTING} needs a file of its own, and `kubetrial apply`")
    experiments = [(node, value) for node, kind, value in read if kind == "Experiment"]
    for node, _ in experiments[1:]:
        problems.error(node, "this is a second Experiment; give each a file of its own")
    if not experiments and not problems.faulty:
        problems.error(read[0][0], f"there is no Experiment here, only {_summary(read)}; add one")
    warnings = problems.conclude()
    added = {
        "resources": tuple(value for _, kind, value in read if kind not in _KINDS),
        "directory": str(documents.directory / directory),
    }
    return Reading(with_meaning(experiments[0][1].model_copy(update=added)), warnings)


def load_experiment(source: Source | Experiment, *, strict: bool = False) -> Experiment:
    """The experiment in a path, `-`, YAML or JSON text, or a dict. Warnings are logged.

    Raises `InputError`, which lists every error. If `strict`, warnings are errors too.
    """
    reading = read_experiment(source, strict=strict)
    for warning in reading.warnings:
        logger.warning("%s", warning)
    return reading.experiment


def validate_file(path: Source, *, strict: bool = False) -> Validation:
    """Check a file of any kinds that we know. Raises `InputError`, which lists every error."""
    documents = read_documents(path, strict=strict)
    if is_scheduler_file(documents):
        names = [scheduling.name for scheduling in build_schedulers(documents)]
        summary = f"{_counted(len(names), 'scheduler')} ({', '.join(names)})"
        return Validation(summary, documents.problems.conclude())
    read = _read(documents)
    warnings = documents.problems.conclude()
    return Validation(_summary(read), warnings)


def _as_documents(source: Source | Experiment) -> tuple[Source, str]:
    """Takes apart the stored form of an experiment, which holds its file's folder and documents."""
    if isinstance(source, Experiment):
        source = source.to_object()
    if not isinstance(source, Mapping) or source.get("kind", "Experiment") != "Experiment":
        return source, ""
    experiment = {"apiVersion": API_VERSION, "kind": "Experiment", **source}
    directory, resources = str(experiment.pop("directory", "")), experiment.pop("resources", ())
    if not resources:
        return experiment, directory
    return {"kind": "List", "items": [experiment, resources]}, directory


_Read = list[tuple[Node, str, Any]]


def _read(documents: Documents) -> _Read:
    problems = documents.problems
    if not documents.nodes:
        problems.error(
            Node(None, 1), "there are no documents here; check that it is the right file"
        )
    for node in documents.nodes:
        if node.get("kind").value == "Secret":
            remember_secrets(node, problems)
    read: _Read = []
    for node in with_policies_moved(list(documents.nodes)):
        if (kind := _kind_of(node, problems)) in _KINDS:
            read.append((node, kind, _KINDS[kind].read(node, documents)))
        elif kind:
            read.append((node, kind, read_resource(node, problems)))
    return read


def _kind_of(node: Node, problems: Problems) -> str:
    """Empty if the document does not say what it is."""
    if not node.fields:
        problems.error(node, "a document must be a mapping; start it with `apiVersion` and `kind`")
        return ""
    for key in ("apiVersion", "kind"):
        written = next((k for k in node.fields if k.lower().replace("_", "") == key.lower()), key)
        if key not in node.fields and written != key:
            problems.warn(node.get(written), f"`{written}` is taken as `{key}`; write it so")
            node.fields[key] = node.fields.pop(written)
    kind, version = node.get("kind").value, node.get("apiVersion").value
    if not (kind and version and isinstance(kind, str) and isinstance(version, str)):
        missing = "apiVersion" if kind and isinstance(kind, str) else "kind"
        hint = f", such as {API_VERSION}" if kind == "Experiment" else ""
        problems.error(node, f"the document has no `{missing}`; add it{hint}")
        return ""
    if kind not in _KINDS and version.partition("/")[0] in _OUR_GROUPS:
        fix = suggestion(kind, _KINDS, "remove it")
        problems.error(node.get("kind"), f"kubetrial does not read the kind `{kind}`; {fix}")
        return ""
    return kind


def _summary(read: _Read) -> str:
    ours = [_KINDS[kind].describe(value) for _, kind, value in read if kind in _KINDS]
    others = Counter(kind for _, kind, _ in read if kind not in _KINDS)
    return ", ".join([*ours, *(_counted(count, kind) for kind, count in others.items())])


def _counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("cy"):
        return f"{count} {noun[:-1]}ies"
    return f"{count} {noun}{'es' if noun.endswith(('ch', 's')) else 's'}"
