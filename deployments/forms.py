"""The UI's run forms. Prefect takes descriptions from a flow's docstring, and the rest is here."""

from copy import deepcopy
from typing import NamedTuple, Self

from prefect.utilities.callables import ParameterSchema

from kubetrial.blocks.loading import saved_connections
from kubetrial.spec.objects import Object
from kubetrial.store import Database, Experiments, HostingPhase, Hostings
from kubetrial.tasks.form_fields import title_of

_LIMITS: dict[str, Object] = {
    "at_once": {"minimum": 1},
    "budget": {"minimum": 1},
    "confirm": {"minimum": 0},
    "seed": {"minimum": 0},
    "top": {"minimum": 1},
}


class FormChoices(NamedTuple):
    """Lists the saved things that a form can offer, for each parameter that takes one."""

    experiment: list[str]
    deployment: list[str]
    blocks: list[str]

    @classmethod
    def current(cls, database: Database) -> Self:
        hostings = {
            h.name for h in Hostings(database).matching() if h.phase != HostingPhase.DESTROYED
        }
        return cls(Experiments(database).saved_names(), sorted(hostings), saved_connections())


def form(parameters: ParameterSchema, choices: FormChoices) -> ParameterSchema:
    fields = {
        name: _field(name, deepcopy(field), choices._asdict().get(name, []))
        for name, field in parameters.properties.items()
    }
    return parameters.model_copy(update={"properties": fields})


def _field(name: str, field: Object, saved: list[str]) -> Object:
    """One plain type and no null default, or the UI would open on a tab for the type `None`.

    Prefect lets such a field be null, and when it does so, validates by `type` and not by `anyOf`.
    """
    kinds = field.pop("anyOf", None) or [{"type": field.pop("type")}]
    kind = next(each for each in kinds if each["type"] != "null") | _LIMITS.get(name, {})
    field = {key: value for key, value in (field | kind).items() if value is not None}
    field |= {"title": title_of(name), "description": " ".join(field["description"].split())}
    # Free text stays valid, as what was saved a moment ago is not in the list yet.
    listed = {"type": "string", "enum": saved}
    if name == "blocks":
        field["anyOf"] = [kind | {"title": "Pick", "items": listed}, kind | {"title": "Type"}]
    elif saved:
        field["anyOf"] = [kind | {"title": "Paste YAML"}, listed | {"title": "Pick a saved one"}]
    return field
