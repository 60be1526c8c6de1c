"""What templates see of a trial's measured usage: `usage("web", "app").peak_memory_mib`."""

from collections.abc import Callable

from kubetrial.files.syntax import suggestion
from kubetrial.files.templates.data import Absent, Fields, PlainFloat, fold
from kubetrial.files.templates.errors import MissingData, TemplateError
from kubetrial.spec.usage import TrialUsage

_OF_CONTAINERS: dict[str, Callable[[list[float]], float]] = {
    "cpu_millicores": sum,
    "peak_memory_mib": sum,
    "throttled_share": max,
}
_OF_PODS = {"mean_pods": "mean", "min_pods": "min", "max_pods": "max", "pod_seconds": "pod_seconds"}


class Unmeasured(Absent):
    """A figure that could not be measured. It can be given a default, but it is never 0."""

    def problem(self) -> str:
        return f"`{self._name}` could not be measured; run with -v to see why, or use `default`"


class UsageFields(Fields):
    """The figures of one workload, among which a misspelt name is a mistake in the file."""

    def member(self, name: str) -> object:
        if found := [value for key, value in self.items() if fold(key) == fold(name)]:
            return found[0]
        raise TemplateError(f"usage has no `{name}`; {suggestion(name, list(self))}")


def figure(name: str, value: float | None) -> PlainFloat | Unmeasured:
    return Unmeasured(name) if value is None else PlainFloat(value)


def usage_of(measured: TrialUsage | None, workload: str, container: str = "") -> UsageFields:
    """With no container, the whole pod's. With nothing `measured`, made-up figures for a check."""
    if measured is None:
        return UsageFields({name: PlainFloat(1) for name in (*_OF_CONTAINERS, *_OF_PODS)})
    count = next((c for c in measured.pod_counts if c.workload == workload), None)
    chosen = [
        c for c in measured.containers if c.workload == workload and container in ("", c.container)
    ]
    if measured.containers and not chosen and (container or not count):
        known = ", ".join(f"{c.workload}/{c.container}" for c in measured.containers)
        asked = f"{workload}/{container}".rstrip("/")
        raise MissingData(f"the trial has no usage of {asked}, only of {known}; check the name")
    fields = UsageFields()
    for name, combine in _OF_CONTAINERS.items():
        values = [getattr(each, name) for each in chosen]
        fields[name] = figure(name, combine(values) if values and None not in values else None)
    for name, attribute in _OF_PODS.items():
        fields[name] = figure(name, getattr(count, attribute) if count else None)
    return fields
