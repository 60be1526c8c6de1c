"""A whole scheduler file: its schedulers, and the workers and stores that they use."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kubetrial.errors import InputError
from kubetrial.files.problems import Problems
from kubetrial.files.scheduler.sections import Sections
from kubetrial.files.scheduler.variants import Variants
from kubetrial.files.sources import Documents, Source, read_documents
from kubetrial.files.syntax import Node, suggestion
from kubetrial.spec.scheduling import Scheduling, WorkerGroup, amount_of

_SECTIONS = ("schedulers", "workers", "stores")
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_EQUALITY = r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*"


@dataclass(frozen=True)
class SchedulerFile:
    """The schedulers that one file defines, with the warnings about that file."""

    schedulers: tuple[Scheduling, ...]
    warnings: tuple[str, ...]

    def named(self, name: str) -> Scheduling:
        """The scheduler of that name or, for no name, the first."""
        known = {scheduling.name: scheduling for scheduling in self.schedulers}
        if name and name not in known:
            raise InputError(
                f"spec.placement.scheduler is {name}, which the scheduler file does not have; "
                f"{suggestion(name, known)}"
            )
        return known.get(name, self.schedulers[0])


def read_schedulers(source: Source, *, pasted: bool = False) -> SchedulerFile:
    """From a path, `-`, text or a dict. Raises `InputError`, which lists every error.

    What was `pasted` into a form sees neither this machine's files nor its variables.
    """
    documents = read_documents(source)
    schedulers = build_schedulers(documents, pasted=pasted)
    return SchedulerFile(schedulers, documents.problems.conclude())


def is_scheduler_file(documents: Documents) -> bool:
    keys = {key for node in documents.nodes[:1] for key in node.fields}
    return bool(keys & set(_SECTIONS)) and not keys & {"apiVersion", "kind"}


def build_schedulers(documents: Documents, *, pasted: bool = False) -> tuple[Scheduling, ...]:
    """All that is wrong goes to the documents' problems."""
    problems, (root, *others) = documents.problems, documents.nodes or (Node(None, 1),)
    for other in others[:1]:
        problems.error(other, "a scheduler file is one mapping; remove what follows it")
    if not root.get("schedulers").value:
        fix = 'add `schedulers: [{name: "main", simple: {}}]`'
        problems.error(root.get("schedulers"), f"there are no schedulers here; {fix}")
        return ()
    for key, node in root.fields.items():
        if key not in _SECTIONS:
            problems.warn(node, f"`{key}` is ignored; kubetrial reads {', '.join(_SECTIONS)}")
    sections = Sections(problems, {} if pasted else os.environ)
    stores = _by_name(root.get("stores"), problems)
    variants = Variants(sections, stores, None if pasted else documents.directory)
    workers = _workers(root.get("workers"), sections)
    schedulers = tuple(
        variants.read(name, node).model_copy(update={"workers": workers})
        for name, node in _by_name(root.get("schedulers"), problems).items()
    )
    _check_amounts(root.get("workers"), schedulers, problems)
    if unused := [name for name in stores if name not in variants.used_stores]:
        note = f"no scheduler uses these stores, so they are ignored: {', '.join(unused)}"
        problems.warn(root.get("stores"), note)
    return schedulers


def _by_name(section: Node, problems: Problems) -> dict[str, Node]:
    """The entries of a list, or of the mapping that older files have, each without its name."""
    if section.is_scalar and section.value is not None:
        problems.error(section, f"{section.label} must be a list; put its entries in [ ]")
    named = dict(section.fields)
    for item in section.items:
        name = item.fields.pop("name", item.child("name", None)).text
        if not name:
            problems.error(item, f"{item.label} has no `name`; add one")
        elif named.setdefault(name, item) is not item:
            problems.error(item, f"{section.label} has {name} twice; rename one")
    return named


def _workers(section: Node, sections: Sections) -> tuple[WorkerGroup, ...]:
    problems, groups = sections.problems, []
    if section.value and not section.items:
        problems.error(section, "`workers` must be a list; put its entries in [ ]")
    for item in section.items:
        if item.get("local").fields:
            fix = "ours have a `namespace` or a `selector`, and `properties`"
            problems.warn(item, f"this is a NativeLink worker, and is ignored; {fix}")
            continue
        _spell_out(item.get("selector"))
        written = [key for key in ("context", "namespace", "selector") if key in item.fields]
        if (group := sections.read(WorkerGroup, item)) is None:
            continue
        # Taken as absent, an empty one would send trials to namespaces that nobody meant.
        for key in (key for key in written if not group.to_object().get(key)):
            problems.error(item.get(key), f"`{key}` is empty; fill it in, or remove it")
        if group.namespace and group.selector:
            problems.error(item, "a worker has a `namespace` or a `selector`; remove one")
        elif group.namespace and not re.fullmatch(_DNS_LABEL, group.namespace):
            fix = "use at most 63 lower-case letters, digits and dashes"
            problems.error(item.get("namespace"), f"this is not the name of a namespace; {fix}")
        groups.append(group)
    return tuple(groups)


def _check_amounts(workers: Node, schedulers: Sequence[Scheduling], problems: Problems) -> None:
    types = [scheduling.simple.supported_platform_properties for scheduling in schedulers]
    for item in workers.items:
        for name, node in item.get("properties").fields.items():
            if any(t.get(name) == "minimum" for t in types) and amount_of(node.text) is None:
                fix = "write a whole number with no unit"
                problems.error(node, f"{name} is a `minimum`, and is {node.text[:60]!r}; {fix}")


def _spell_out(selector: Node) -> None:
    """Bare labels, and text such as `pool=arm,tier=test`, are short for `matchLabels`."""
    terms = [re.fullmatch(_EQUALITY, term) for term in selector.text.split(",")]
    if all(terms):
        selector.value = {term[1]: selector.child(term[1], term[2]) for term in terms if term}
    if selector.fields and not any(key.startswith("match") for key in selector.fields):
        selector.value = {"matchLabels": selector.child("matchLabels", selector.fields)}
