"""From the properties that an experiment gives a trial to its demand on a worker."""

from collections.abc import Callable, Mapping

from kubetrial.errors import TrialFailure
from kubetrial.spec.reasons import Reason
from kubetrial.spec.scheduling import Historical, Modification, Scheduling, amount_of
from kubetrial.trials.scheduling.queue.hints import Hints
from kubetrial.trials.scheduling.queue.matching import Requirements


class Unplaceable(TrialFailure):
    """No worker could ever take the trial."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.UNPLACEABLE, message)


class PropertyRules:
    """Applies a scheduler file's hints and edits to a trial's properties, giving requirements."""

    def __init__(self, scheduling: Scheduling, warn: Callable[[str], None]) -> None:
        self._types = scheduling.simple.supported_platform_properties
        self._edits = [
            Hints(edit, warn) if isinstance(edit, Historical) else edit for edit in scheduling.edits
        ]

    def demand(self, given: Mapping[str, str], experiment: str, role: str) -> Requirements:
        """Raises `Unplaceable` if a minimum is not an amount."""
        properties, demand = dict(given), Requirements()
        for edit in self._edits:
            if isinstance(edit, Hints):
                for name, amount in edit.amounts(experiment, role).items():
                    properties[name] = str(max(amount, amount_of(properties.get(name, "")) or 0))
            else:
                for modification in edit.modifications:
                    _modify(properties, modification)
        for name, value in properties.items():
            match self._types.get(name):
                case "minimum":
                    demand.minimum[name] = _amount(name, value)
                case "exact":
                    demand.exact[name] = value
                case "priority":
                    demand.priority[name] = value
                case None:
                    demand.undeclared[name] = value
        return demand


def _amount(name: str, value: str) -> int:
    if (amount := amount_of(value)) is None:
        raise Unplaceable(f"{name} is a minimum, so it must be a whole number, not {value[:60]!r}")
    return amount


def _modify(properties: dict[str, str], modification: Modification) -> None:
    if added := modification.add:
        properties[added.name] = added.value
    elif replaced := modification.replace:
        if replaced.name in properties and replaced.value in (None, properties[replaced.name]):
            value = properties.pop(replaced.name)
            properties[replaced.new_name] = (
                value if replaced.new_value is None else replaced.new_value
            )
    elif modification.remove is not None:
        properties.pop(modification.remove, None)
