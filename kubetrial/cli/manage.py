"""Commands that manage what is stored or running, from any terminal."""

import json as jsonlib
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from kubetrial.cli.options import ANY_LOCATION, Context, Json, Location, Name
from kubetrial.cli.output import agreed, plain, print_done, print_result, print_text, say, warn
from kubetrial.errors import InputError, KubetrialError

if TYPE_CHECKING:
    from kubetrial.experiments.operations.managed import Inspection, Managed


def status(
    name: Annotated[str | None, Parameter(help="With no name, list everything.")] = None,
    /,
    *,
    where: Location = ANY_LOCATION,
    json: Json = False,
    selector: Annotated[
        str, Parameter(name=("--selector", "-l"), help="Only items with these labels: a=b,c=d.")
    ] = "",
    watch: Annotated[bool, Parameter(help="Print changes for as long as a run is live.")] = False,
    interval: Annotated[
        float, Parameter(help="Seconds between looks.", validator=validators.Number(gte=0.1))
    ] = 2,
) -> None:
    """Show how things stand: the phase, the trials, and what is changed in the cluster."""
    from kubetrial.experiments.operations import lookup
    from kubetrial.experiments.operations.managed import without_early_trials

    labels = _labels(selector)
    if name is None:
        if watch or labels:
            raise InputError("--watch and --selector need a name")
        found = [subject.inspect(items=False) for subject in lookup.everything(**asdict(where))]
        return print_result(found, _table_of(found), json=json)
    subject = lookup.managed(name, **asdict(where))
    if watch:
        return _watch(subject, labels, interval, json)
    inspection = subject.inspect()
    items = [item for item in inspection.items if labels.items() <= item.labels.items()]
    shown, left_out = (items, "") if labels or json else without_early_trials(items)
    rows = [[item.kind, item.name, item.labels.get("namespace", ""), item.state] for item in shown]
    print_result(
        asdict(inspection) | {"items": items},
        _table_of([inspection]),
        [["kind", "name", "namespace", "state"], *rows],
        json=json,
    )
    return print_text(f"{left_out}; `kubetrial trials {name}` lists them") if left_out else None


def pause(name: Name, /, *, where: Location = ANY_LOCATION, json: Json = False) -> None:
    """Let running trials or a rollout end, and start no more."""
    _managed(name, where).pause()
    print_done(name, "paused", json=json)


def free(name: Name, /, *, where: Location = ANY_LOCATION, json: Json = False) -> None:
    """Stop managing, and leave everything as it is now, patches included."""
    subject = _managed(name, where)
    left = subject.plan_destroy().actions
    for action in left:
        say(f"leaving {action.ref} as it is")
    subject.free(warn)
    print_done(name, "freed", json=json, left=[action.ref.to_object() for action in left])


def destroy(
    name: Name,
    /,
    *,
    where: Location = ANY_LOCATION,
    yes: Annotated[bool, Parameter(name=("--yes", "-y"), help="Do not ask.")] = False,
    purge: Annotated[bool, Parameter(help="Delete its results too.")] = False,
    json: Json = False,
) -> None:
    """Stop, remove what we created and restore what we patched. Results are kept."""
    subject = _managed(name, where)
    proposal = subject.plan_destroy()
    steps = [*map(str, proposal.actions), *(["delete all its results"] if purge else [])]
    say(f"Destroying {proposal.where}" + "".join(f"\n  {step}" for step in steps))
    if not (yes or agreed("Go ahead?")):
        raise KubetrialError("nothing was destroyed; answer y, or pass --yes")
    subject.destroy(warn, purge=purge)
    print_done(name, "destroyed", json=json, actions=proposal.actions)


def sweep(
    *,
    namespace: Annotated[
        str | None, Parameter(name=("--namespace", "-n"), help="Only this one, not all of them.")
    ] = None,
    context: Context = None,
    json: Json = False,
) -> None:
    """Restore and clean up after runs that died. It needs only the cluster, not their store."""
    from kubetrial.delivery import applying
    from kubetrial.experiments.operations import cluster

    undone = cluster.sweep(namespace, context, say) + applying.sweep(namespace, context, say)
    print_result(undone, "\n".join(map(str, undone)) or "Nothing was left behind.", json=json)


def _managed(name: str, where: Location) -> "Managed":
    from kubetrial.experiments.operations import lookup

    return lookup.managed(name, **asdict(where))


def _labels(selector: str) -> dict[str, str]:
    pairs = [term.partition("=") for term in selector.split(",") if term]
    if not all(key and equals and not key.endswith("!") for key, equals, _ in pairs):
        raise InputError(f"--selector takes labels such as role=baseline, not {selector!r}")
    return {key.strip(): value.strip(" =") for key, _, value in pairs}


def _table_of(inspections: "list[Inspection]") -> list[list[str]]:
    header = ["kind", "name", "namespace", "cluster", "phase", "holder", "message"]
    return [header, *([getattr(each, f) or "" for f in header] for each in inspections)]


def _watch(subject: "Managed", labels: dict[str, str], interval: float, json: bool) -> None:
    from kubetrial.experiments.operations.watching import changes_of

    for changes in changes_of(subject, labels, interval, everything=json or bool(labels)):
        if changes.problem:
            warn(changes.problem)
        for change, items in (("lost", changes.lost), ("found", changes.found)):
            for key, item in items.items():
                line = f"{key} {'gone' if change == 'lost' else item.state}"
                record = {"change": change, "key": key, "item": asdict(item)}
                print_text(jsonlib.dumps(record) if json else plain(line))
