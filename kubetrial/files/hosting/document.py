"""One HostingDeployment's document, taken from a tree to a checked model."""

from collections.abc import Iterable
from dataclasses import dataclass

from kubetrial.files.hosting.api_fields import deployment_shape
from kubetrial.files.hosting.checks import check_hosting
from kubetrial.files.hosting.spec import API_VERSION, OPTIONS, HostingDeployment, KubernetesOptions
from kubetrial.files.problems import Finding, Problems, build
from kubetrial.files.resources import drop_bookkeeping
from kubetrial.files.sources import Documents
from kubetrial.files.syntax import Node, Note, TreeError, conform, model_shape, parse


@dataclass(frozen=True)
class HostingFile:
    """A valid deployment and its file's line numbers, for later checks that depend on a target."""

    deployment: HostingDeployment
    root: Node
    problems: Problems

    def judge(self, findings: Iterable[Finding] = ()) -> tuple[str, ...]:
        """Every warning so far. Raises `InputError` if any of the findings is fatal."""
        for path, message, fatal in findings:
            self.problems.add(Note(self.root.get(*path), message, fatal))
        return self.problems.conclude()


def build_hosting(root: Node, documents: Documents) -> HostingFile | None:
    """All that is wrong goes to the documents' problems."""
    problems = documents.problems
    earlier = len(problems.faulty)
    if (version := root.get("apiVersion")).value != API_VERSION:
        problems.error(version, f"there is no such version as {version.value}; use {API_VERSION}")
    drop_bookkeeping(root)
    root.fields.pop("status", None)
    problems.extend(conform(root, deployment_shape()))
    deployment = build(HostingDeployment, root, problems)
    if deployment is None:
        return None
    refused = [node.path for node in problems.faulty[earlier:]]
    for path, message, fatal in check_hosting(deployment):
        node = root.get(*path)
        if not any(node.path[: len(gone)] == gone for gone in refused):
            problems.add(Note(node, message, fatal))
    _read_options(root.get("metadata", "annotations", OPTIONS), problems)
    return HostingFile(deployment, root, problems)


def options_of(deployment: HostingDeployment) -> KubernetesOptions:
    problems = Problems(OPTIONS)
    options = _read_options(Node(deployment.metadata.annotations.get(OPTIONS)), problems)
    problems.conclude()
    return options


def _read_options(annotation: Node, problems: Problems) -> KubernetesOptions:
    try:
        roots, notes = parse(annotation.value or "")
    except TreeError as error:
        problems.error(annotation, f"the annotation {OPTIONS} is {error}")
        return KubernetesOptions()
    if len(roots) > 1:
        problems.error(annotation, f"the annotation {OPTIONS} has several documents; join them")
    if not roots:
        return KubernetesOptions()
    for node in roots[0].walk():
        node.line = annotation.line and annotation.line + node.line
    problems.extend([*notes, *conform(roots[0], model_shape(KubernetesOptions, {}))])
    options = build(KubernetesOptions, roots[0], problems) if roots[0].fields else None
    return options or KubernetesOptions()
