"""Each workload's own load and bounds, written down once: in a file, or in an annotation.

Both hold a mapping whose keys are `tune`'s options. Only the file may name other files. Whoever can
annotate a workload could otherwise have any file of this machine sent into their namespace.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_snake

from kubetrial.environment import setting
from kubetrial.errors import InputError
from kubetrial.files import read_documents
from kubetrial.files.syntax import Node, suggestion
from kubetrial.spec.objects import Ref, annotations_of
from kubetrial.workloads.discovery import Workload, workload_named
from kubetrial.workloads.options import (
    REPLAY_OPTIONS,
    REQUEST_OPTIONS,
    SCRIPT_OPTIONS,
    WorkloadOptions,
)

ANNOTATION = "kubetrial.dev/load"
FILE_VARIABLE = "KUBETRIAL_LOADS"
DEFAULT_FILE = "kubetrial-loads.yaml"
SKIP = "skip"
"""The one key that is not an option. It keeps a workload out of fleet runs."""

Given = dict[str, Any]
"""Some of the fields of `WorkloadOptions`, by name."""

_PAIRS = {"env": "{}={}", "header": "{}: {}", "stand_in": "{}={}"}
_WIDENING_THE_SANDBOX = ("clone", "allow", "stand_in")
_ADDING_UP = ("env", "clone", "allow", "stand_in", "block", "empty_volume")
_PRICES = ("cpu_price", "memory_price", "currency")
_DEFAULTS = WorkloadOptions()


@dataclass(frozen=True)
class SavedOptions:
    """The entries of a file of loads, by workload. One with no namespace is for any."""

    entries: Mapping[Ref, Given] = field(default_factory=dict)
    file: Path | None = None

    @classmethod
    def read(cls, file: Path | None) -> Self:
        """By default the file that `KUBETRIAL_LOADS` names, or the usual one if it is here."""
        if not (file or setting(FILE_VARIABLE) or Path(DEFAULT_FILE).exists()):
            return cls()
        file = file or Path(setting(FILE_VARIABLE) or DEFAULT_FILE)
        documents, entries = read_documents(file, strict=True), {}
        documents.problems.conclude()
        for root in documents.nodes:
            if not isinstance(root.value, dict):
                raise InputError(
                    f"{file}:{root.line or 1}: write each workload with its options, "
                    "as in `deployment/orders: {k6: load.js}`"
                )
            for key, node in root.fields.items():
                namespace, _, name = key.partition("/") if key.count("/") > 1 else ("", "", key)
                try:
                    ref = workload_named(name, namespace)
                except InputError as error:
                    raise InputError(f"{file}:{node.line}: {error}") from None
                if ref in entries:
                    raise InputError(f"{file}:{node.line}: {key} is listed twice; keep one")
                entries[ref] = _options_in(node, str(file), documents.directory)
        return cls(entries, file)

    def of(self, found: Workload) -> Given | None:
        """The file's entry for the workload, or else its annotation. None if it has neither."""
        for ref in (found.ref, found.ref._replace(namespace="")):
            if ref in self.entries:
                return self.entries[ref]
        text = annotations_of(found.workload).get(ANNOTATION)
        if text is None:
            return None
        given = options_from(text, f"{ANNOTATION} of {found.ref}")
        for name in _WIDENING_THE_SANDBOX:
            if given.get(name):
                raise InputError(
                    f"{ANNOTATION} of {found.ref}: `{name.replace('_', '-')}` would act with the "
                    f"rights of whoever runs kubetrial; move it to {DEFAULT_FILE}"
                )
        return given

    def under(self, found: Workload, given: WorkloadOptions) -> WorkloadOptions:
        """The workload's saved options, with those of the command line in their place."""
        return overlaid(overlaid(_DEFAULTS, self.of(found) or {}), given_in(given))


def options_from(text: str, source: str, *, prices: bool = False) -> Given:
    """From YAML that has come over the network, and so may name no file."""
    try:
        documents = read_documents(f"{text}\n", strict=True)
        documents.problems.conclude()
    except InputError as error:
        raise InputError(str(error).replace("<text>", source)) from None
    root, *more = documents.nodes or [Node(None)]
    return _options_in(Node([root, *more], 1) if more else root, source, None, prices=prices)


def given_in(options: WorkloadOptions) -> Given:
    """The fields that are not at their defaults."""
    pairs = ((each.name, getattr(options, each.name)) for each in fields(options))
    return {name: value for name, value in pairs if value != getattr(_DEFAULTS, name)}


def overlaid(options: WorkloadOptions, given: Given) -> WorkloadOptions:
    """A script, a replay or a request replaces a load of another kind. Lists add up."""
    replaced: tuple[str, ...] = ()
    if given.keys() & set(SCRIPT_OPTIONS):
        replaced = (*SCRIPT_OPTIONS, *REPLAY_OPTIONS, *REQUEST_OPTIONS, "header", "rate")
    elif given.keys() & set(REPLAY_OPTIONS):
        replaced = (*SCRIPT_OPTIONS, *REQUEST_OPTIONS, "rate")
    elif given.keys() & set(REQUEST_OPTIONS):
        replaced = (*SCRIPT_OPTIONS, *REPLAY_OPTIONS)
    elif "header" in given:
        replaced = SCRIPT_OPTIONS
    changes = {name: getattr(_DEFAULTS, name) for name in replaced} | given
    for name in _ADDING_UP:
        changes[name] = (*getattr(options, name), *given.get(name, ()))
    changes.pop(SKIP, None)
    return replace(options, **changes)


def names_file(name: str, value: object) -> bool:
    return name in (*SCRIPT_OPTIONS, *REPLAY_OPTIONS) or (
        name == "body" and str(value).startswith("@")
    )


def _options_in(entry: Node, source: str, folder: Path | None, *, prices: bool = False) -> Given:
    """Files are named from `folder`. With none, naming one is an error."""

    def refusal(node: Node, problem: str) -> InputError:
        return InputError(f"{source}:{node.line or 1}: {problem}")

    if entry.value is not None and not isinstance(entry.value, dict):
        raise refusal(entry, "write the options as one mapping, such as `{path: /a, rate: 50}`")
    types = get_type_hints(WorkloadOptions) | {SKIP: bool}
    known = {n.replace("_", "-"): n for n in types if prices or n not in _PRICES}
    given: Given = {}
    for key, node in entry.fields.items():
        spelt = key if key in known else to_snake(key.lstrip("-")).replace("_", "-")
        if (name := known.get(spelt)) is None:
            raise refusal(node, f"there is no option `{key}`; {suggestion(key, known)}")
        try:
            given[name] = TypeAdapter(types[name]).validate_python(_value(name, node))
        except ValidationError as error:
            rule = error.errors()[0]["msg"].replace("Input should", "must")
            raise refusal(node, f"`{key}` {rule}; correct it") from None
        if given[name] is None:
            del given[name]
        elif names_file(name, given[name]):
            if folder is None:
                raise refusal(node, f"`{key}` names a file, which only {DEFAULT_FILE} may do")
            given[name] = _in_folder(folder, name, given[name])
    try:
        overlaid(_DEFAULTS, given)
    except InputError as error:
        raise refusal(entry, str(error).replace("--", "")) from None
    return given


def _in_folder(folder: Path, name: str, value: str | tuple[str, ...]) -> object:
    """An option's value, with its file or files named from that folder."""
    if isinstance(value, tuple):
        return tuple(_in_folder(folder, name, file) for file in value)
    mark = "@" if name == "body" else ""
    return f"{mark}{folder / Path(value.removeprefix(mark)).expanduser()}"


def _value(name: str, node: Node) -> object:
    """Scalars are taken as they are spelt, as on a command line."""

    def spelt(each: Node) -> object:
        return each.text if each.is_scalar and each.value is not None else each.plain()

    if not isinstance(getattr(_DEFAULTS, name, None), tuple):
        return spelt(node)
    if name in _PAIRS and node.fields and all(each.is_scalar for each in node.fields.values()):
        return [_PAIRS[name].format(key, each.text) for key, each in node.fields.items()]
    return [spelt(each) for each in node.items or [node] if each.value not in (None, [], {})]
