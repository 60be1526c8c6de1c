"""What an experiment takes over from production, and what its scope then says about that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from kubetrial.spec.experiment import Floor, Scope
from kubetrial.spec.objects import Object
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import (
    CPU_TOLERANCE,
    UNOBSERVED,
    Production,
    after_canary,
    floors_of,
    steadied,
    still_covers,
)
from kubetrial.workloads.reservation import SUFFIXES

WAYS_TO_A_LOWER_LIMIT = (
    "give --prometheus a week of history, pass `kubetrial canary`, or state with --lower-limits "
    "that the load covers all that the service does"
)
_NEGLIGIBLE_MILLICORES = 20
"""Probes, timers and the error of a short reading add up to about this much in idle pods."""


@dataclass(frozen=True)
class Evidence:
    """The floors that production sets, and how hard the load works beside it."""

    production: Production = UNOBSERVED
    floors: tuple[Floor, ...] = ()
    busy_cpu: int = 0
    """The millicores of the main container in all the live pods. For a DaemonSet, in one."""
    load_cpu: float | None = None
    """The same for today's settings under the load, if that has been measured."""

    @classmethod
    def of(
        cls,
        production: Production,
        workload: Workload,
        options: WorkloadOptions,
        earlier: Scope | None = None,
        canaried_pods: Sequence[Object] = (),
    ) -> Self:
        """`earlier` is the scope of the last round for this very version of the workload."""
        floors = floors_of(production, options.headroom)
        main = main_container(workload, options.container)["name"]
        busy_cpu = production.total_cpu_millicores.get(main, 0)
        if workload.ref.kind in BATCH_KINDS:  # with less CPU, a Job only takes longer
            floors, busy_cpu = tuple(floor for floor in floors if floor.resource != "cpu"), 0
        elif workload.ref.kind == "DaemonSet" and main in production.containers:
            busy_cpu = production.containers[main].cpu_millicores or 0
        if earlier:
            floors = steadied(floors, earlier.floors, production)
            if still_covers(earlier.busy_cpu, busy_cpu, "cpu", production):
                busy_cpu = earlier.busy_cpu
        for pod_spec in canaried_pods:
            floors = after_canary(floors, pod_spec)
        return cls(production, floors, math.ceil(round(busy_cpu, 3)))

    @property
    def cpu_tolerance(self) -> float:
        return max(CPU_TOLERANCE * self.busy_cpu, _NEGLIGIBLE_MILLICORES)

    def outworks(self, load_cpu: float) -> bool:
        """Whether production works clearly harder than a load under which pods use this much."""
        return load_cpu < self.busy_cpu - self.cpu_tolerance

    @property
    def is_idle(self) -> bool:
        """Whether any load at all is as heavy as production's."""
        return not self.outworks(0)

    @property
    def lacks_comparison(self) -> bool:
        return self.load_cpu is None and not self.is_idle

    def beside_load(self, load_cpu: float) -> str:
        return (
            f"today's settings use {load_cpu:.0f}m of CPU, which is "
            f"{load_cpu / self.busy_cpu:.2f} times the {self.busy_cpu}m of the live pods"
        )

    def scope(self, options: WorkloadOptions, *, has_load: bool) -> Scope:
        """All that a scope has to say of production. `has_load` is false for a Job, too."""
        evidence, gaps, doubts = self.what_was_seen(), self._what_was_not(options), []
        if has_load and self.load_cpu is not None:
            compared = f"Under the load, {self.beside_load(self.load_cpu)}."
            evidence.append(compared)
            if self.outworks(self.load_cpu):
                doubts.append(
                    f"{compared} A lighter load than theirs proves nothing; raise it, or leave "
                    "--rate and LOAD_PERCENT out to have it matched."
                )
        elif has_load and self.lacks_comparison:
            gaps.append(
                f"The load was not compared with the {self.busy_cpu}m of CPU that the live pods "
                "use, so no fewer pods are tried. `kubetrial tune` matches the two."
            )
        elif has_load and self.floors:
            evidence.append(
                f"With {self.busy_cpu}m of CPU the live pods were idle, so the load is at least "
                "as heavy as theirs."
            )
        return Scope(
            evidence=tuple(evidence),
            gaps=tuple(gaps),
            doubts=tuple(doubts),
            floors=self.floors,
            busy_cpu=self.busy_cpu,
        )

    def what_was_seen(self) -> list[str]:
        production = self.production
        if not production.containers:
            return []
        counters = f"the counters of {production.pods_read} of {production.pods_running} live pods"
        if production.source == "prometheus":
            source = f"{production.watched} of history in Prometheus at {production.prometheus}"
            source += f", and {counters}" if production.pods_read else ""
        elif production.source == "sample":
            source = f"{counters}, which cover {production.watched}"
        elif production.source == "metrics-server":
            source = "metrics-server's latest reading"
        else:
            source = "the status of its pods"
        sentences = [f"Production was read from {source}."]
        for name in dict.fromkeys(floor.container for floor in self.floors if _shows_use(floor)):
            sentences.append(self._use_of(name))
        return sentences

    def _use_of(self, container: str) -> str:
        reading = self.production.containers.get(container)
        figures = []
        for floor in self.floors:
            if floor.container != container or not _shows_use(floor):
                continue
            amount = f"{floor.used}{SUFFIXES[floor.resource]}"
            if floor.exhausted:
                figures.append("all its memory, and was killed for lack of more")
            elif floor.resource == "cpu":
                figures.append(f"{amount} of CPU")
            elif reading and reading.peak_is_sampled:
                figures.append(f"at least {amount} of memory, which was only sampled")
            else:
                figures.append(f"{amount} of memory at its peak")
        return f"Container {container} used {' and '.join(figures)}."

    def _what_was_not(self, options: WorkloadOptions) -> list[str]:
        production = self.production
        gaps = [f"Kubetrial {note.rstrip('.')}." for note in production.notes]
        if production.source is None and not production.pods_running:
            gaps.append(
                "None of its pods was running, so the requests rest on the trials alone. "
                "Give --prometheus to count its earlier pods too."
            )
        elif production.source is None:
            gaps.append(
                "The use of no live pod could be read, so the requests rest on the load alone. "
                "Allow pods/exec, install metrics-server, or give --prometheus."
            )
        elif not production.has_a_week:
            gaps.append(
                "Production was seen for less than a week, so its busiest hours and its rarer "
                "work may be missing."
            )
        if options.lower_limits:
            gaps.append(
                "Limits and heaps fall on your word that the load covers all that the service "
                "does. Other work may get a container killed."
            )
        return gaps


def _shows_use(floor: Floor) -> bool:
    """A floor that only a canary has set says nothing of use."""
    return floor.used > 0 or floor.exhausted or floor.limit is None


NO_EVIDENCE = Evidence()
