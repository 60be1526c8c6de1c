"""Turns a patch's template into data for a known target."""

from collections.abc import Iterator

from kubetrial.files.syntax import (
    Node,
    Note,
    Shape,
    TreeError,
    conform,
    current_version,
    kind_shape,
    parse,
    suggestion,
)
from kubetrial.files.templates.engine import compile_template
from kubetrial.files.templates.errors import TemplateError
from kubetrial.files.templates.model import RenderedPatch
from kubetrial.files.templates.scope import Scope
from kubetrial.spec import Experiment, Patch, Reference
from kubetrial.spec.objects import PatchType, Ref, dig

_OPERANDS = {
    "add": "value",
    "copy": "from",
    "move": "from",
    "remove": "path",
    "replace": "value",
    "test": "value",
}


def render_patch(
    experiment: Experiment, patch: Patch, scope: Scope
) -> tuple[RenderedPatch, list[Note]]:
    """The patch, and notes on what had to be repaired in it, or could not be."""
    root, notes = _parsed(compile_template(experiment.dialect, patch.patch).render(scope))
    trial = scope["Trial"]
    target = _target(patch, root)
    for_job = patch.selector is None and _is_trial_job(experiment, target, trial["metadata"])
    if not (target.name or for_job or patch.selector):
        raise TemplateError("the patch's target has no name; give `targetRef.name` or a `selector`")
    if root.value is not None:
        notes += _conformed(root, patch.type, kind_shape(target.api_version, target.kind))
    namespace = trial["metadata"]["namespace"] if for_job else trial["spec"]["targetNamespace"]
    target = target._replace(namespace=target.namespace or namespace)
    gates = patch.readiness_gates
    conditions = None if gates is None else tuple(gate.condition_type for gate in gates)
    selector = None if target.name else patch.selector
    data, only = root.plain(), patch.trial_only
    return RenderedPatch(target, selector, patch.type, data, conditions, for_job, only), notes


def _parsed(text: str) -> tuple[Node, list[Note]]:
    try:
        documents, notes = parse(text)
    except TreeError as error:
        raise TemplateError(f"once rendered, the patch is {error}", error.line) from None
    if len(documents) > 1:
        raise TemplateError(
            "a patch is one document; make this a patch of its own", documents[1].line
        )
    return documents[0] if documents else Node(None), notes


def _target(patch: Patch, root: Node) -> Ref:
    reference = patch.target_ref or Reference()
    own = root.plain() if patch.type != "json" else None
    kind = reference.kind or str(dig(own, "kind", default=""))
    if not kind:
        raise TemplateError("the patch has no target; give `targetRef` a `kind` and a `name`")
    version = reference.api_version or str(dig(own, "apiVersion", default=""))
    name, namespace = (root.get("metadata", key).text for key in ("name", "namespace"))
    if name and reference.name and name != reference.name and kind != "Job":
        problem = f"the patch names `{name}`, but `targetRef` names `{reference.name}`; keep one"
        raise TemplateError(problem, root.get("metadata", "name").line)
    version = current_version(version, kind)
    if "apiVersion" in root.fields:
        root.fields["apiVersion"].value = version
    return Ref(version, kind, reference.namespace or namespace, reference.name or name)


def _is_trial_job(experiment: Experiment, target: Ref, trial: dict[str, str]) -> bool:
    if (target.api_version, target.kind) != ("batch/v1", "Job"):
        return False
    named = dig(experiment.trial.job_template, "metadata", "name")
    names = (trial["name"], experiment.name)
    ours = target.name == named or any(name.startswith(target.name) for name in names)
    return ours and target.namespace in ("", trial["namespace"], experiment.metadata.namespace)


def _conformed(root: Node, patch_type: PatchType, shape: Shape) -> list[Note]:
    if patch_type == "json":
        if not isinstance(root.value, list):
            raise TemplateError("a json patch is a list of operations; start each with `- op:`")
        return [note for operation in root.items for note in _operation(operation, shape)]
    if not isinstance(root.value, dict):
        fix = "for a list of operations, add `type: json`" if root.items else "check its colons"
        raise TemplateError(f"a {patch_type} patch must be a mapping; {fix}")
    return conform(root, shape, patch=True)


def _operation(operation: Node, shape: Shape) -> Iterator[Note]:
    verb, pointer = operation.get("op").text, operation.get("path").value
    if verb not in _OPERANDS:
        yield Note(operation, f"`op` cannot be {verb!r}; {suggestion(verb, _OPERANDS)}", fatal=True)
    elif not isinstance(pointer, str) or pointer[:1] not in ("", "/"):
        yield Note(
            operation, "an operation needs a `path`; write it like /spec/replicas", fatal=True
        )
    elif _OPERANDS[verb] not in operation.fields:
        yield Note(operation, f"`{verb}` needs `{_OPERANDS[verb]}`; add it", fatal=True)
    elif "value" in operation.fields:
        for step in pointer.split("/")[1:]:
            shape = shape.at(step)
        yield from conform(operation.fields["value"], shape, patch=True)
