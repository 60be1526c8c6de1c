"""The UI's run forms. Prefect takes descriptions from a flow's docstring, and the rest is here."""

from copy import deepcopy
from typing import NamedTuple, Self

from prefect.utilities.callables import ParameterSchema

from kubetrial.blocks.loading import saved_connections
from kubetrial.objects import Object
from kubetrial.store import Database, Experiments, HostingPhase, Hostings

_TITLES = {
    "allow_cluster_roles": "Allow cluster-wide roles",
    "assignments": "Run only these settings",
    "blocks": "Connections",
    "budget": "Trials",
    "confirm": "Confirmation runs",
    "context": "Kubeconfig context",
    "delete_unused": "Delete unused models",
    "deployment": "Hosting deployment",
    "local": "Run without a cluster",
    "new": "Start a new round",
    "retry": "Retry a failed rollout",
}
_LIMITS: dict[str, Object] = {
    "budget": {"minimum": 1},
    "confirm": {"minimum": 0},
    "experiment": {"minLength": 1},
    "namespace": {"pattern": "^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"},
    "seed": {"minimum": 0},
}


class Choices(NamedTuple):
    """By parameter, what has been saved and can be picked."""

    experiment: list[str]
    deployment: list[str]
    blocks: list[str]

    @classmethod
    def current(cls, database: Database) -> Self:
        hostings = {
            h.name for h in Hostings(database).matching() if h.phase != HostingPhase.DESTROYED
        }
        return cls(Experiments(database).saved_names(), sorted(hostings), saved_connections())


def form(parameters: ParameterSchema, choices: Choices) -> ParameterSchema:
    fields = {
        name: _field(name, deepcopy(field), choices._asdict().get(name, []))
        for name, field in parameters.properties.items()
    }
    return parameters.model_copy(update={"properties": fields})


def _field(name: str, field: Object, saved: list[str]) -> Object:
    kinds = field.pop("anyOf", None) or [{"type": field.pop("type")}]
    kind = next(each for each in kinds if each["type"] != "null") | _LIMITS.get(name, {})
    field["title"] = _TITLES.get(name, name.capitalize())
    field["description"] = " ".join(field["description"].split())
    if not saved:
        # Prefect lets a field with no default be null, and the UI then shows no choice of types.
        return {key: value for key, value in (field | kind).items() if value is not None}
    # Free text stays valid, as what was saved a moment ago is not in the list yet.
    listed = {"type": "string", "enum": saved}
    if kind["type"] == "array":
        ways = [kind | {"title": "Pick", "items": listed}, kind | {"title": "Type"}]
    else:
        ways = [kind | {"title": "Paste YAML"}, listed | {"title": "Pick a saved one"}]
    nothing = {"type": "null", "title": "Enforce all" if name == "deployment" else "None"}
    return field | {"anyOf": ways + [nothing] * (len(kinds) > 1)}
