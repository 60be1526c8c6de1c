"""The runtime settings of a pod's containers, as parameters that are tuned with its sizes."""

from kubetrial.spec import Parameter
from kubetrial.spec.objects import Object
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import RESOURCES, Resource, stages
from kubetrial.workloads.runtimes import Amount, Setting, find_tuning
from kubetrial.workloads.sizing import PodSizing


class RuntimeSettings:
    """The parameters for heaps, workers and the like, and the templates that apply them.

    Creating it raises the memory ranges of `sizing` to what each runtime needs.
    """

    def __init__(self, workload: Workload, sizing: PodSizing) -> None:
        self.parameters: list[Parameter] = []
        self.descriptions: dict[str, str] = {}
        """What each of those parameters is, by its name."""
        self.containers: dict[str, Object] = {}
        """The fields that change, by the container's name."""
        self.config_maps: dict[str, dict[str, str]] = {}
        self.unneeded_mib: dict[str, float] = {}
        """By container, the part of its live peak that the settings to try may free."""
        self.notes: list[str] = []
        self.warnings: list[str] = []
        for container in next(stages(sizing.spec)):
            cpu, memory = (_amount(sizing, container["name"], name) for name in RESOURCES)
            if cpu and memory:
                self._add(workload, sizing, container, cpu, memory)

    def _add(
        self, workload: Workload, sizing: PodSizing, container: Object, cpu: Amount, memory: Amount
    ) -> None:
        name, volumes = container["name"], sizing.spec.get("volumes", ())
        tuning = find_tuning(
            container,
            memory=memory,
            cpu=cpu,
            config_maps=workload.config_maps,
            volumes=volumes,
            process=workload.processes.get(name),
        )
        if tuning is None:
            return
        names = {each.name: sizing.parameter(name, each.name) for each in tuning.settings}
        changes = tuning.render({key: f"values.{parameter}" for key, parameter in names.items()})
        if shared := sorted(changes.config_maps.keys() & workload.shared_config_maps.keys()):
            self.warnings.append(
                f"the {tuning.runtime} settings of {name} are left alone, as pod "
                f"{workload.shared_config_maps[shared[0]]} reads ConfigMap {shared[0]} too; "
                "to have them tuned, set them in the container's own env"
            )
            return
        size = sizing.size_for(name, "memory")
        assert size, "a runtime is tuned only where its memory is"
        for setting in tuning.settings:
            self.parameters.append(_parameter(names[setting.name], setting, size.parameter))
            self.descriptions[names[setting.name]] = setting.description
        self.containers[name] = changes.container
        for config_map, data in changes.config_maps.items():
            self.config_maps.setdefault(config_map, {}).update(data)
        self.notes += (f"{tuning.runtime} in {name}: {note}" for note in tuning.notes)
        sizing.need_at_least(size, tuning.min_memory_mib)
        if (floor := sizing.floor_of(name, "memory")) and not memory.seen:
            self.unneeded_mib[name] = floor.used - tuning.needed_of(floor.used)


def _parameter(name: str, setting: Setting, memory_parameter: str) -> Parameter:
    return Parameter(
        name=name,
        min=setting.low,
        max=setting.high,
        values=setting.choices,
        baseline=setting.baseline,
        unit=setting.unit,
        role="heap" if setting.is_heap else "other",
        memory_parameter=memory_parameter if setting.is_heap else "",
    )


def _amount(sizing: PodSizing, container: str, resource: Resource) -> Amount | None:
    size = sizing.size_for(container, resource)
    if size is None:
        return None
    return Amount(size.limit_expression, size.limit or size.today, size.keeps_limit, size.seen)
