"""What an answer means for the week: its HPA, its pods and cost over time, and where it breaks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import cached_property

from kubetrial.report.summary import span
from kubetrial.report.verdict import Table
from kubetrial.search.capacity.planning import MOST_GROWTH, Headroom, headroom
from kubetrial.search.capacity.simulation import Simulation, simulate
from kubetrial.spec import Experiment, Value
from kubetrial.spec.usage import UNMEASURED
from kubetrial.spec.week import Autoscaler, Week

_ROWS = {
    "min_replicas": "{} pods",
    "max_replicas": "{} pods",
    "target_utilization": "{}%",
    "mean_pods": "{:.2f} pods",
}


@dataclass(frozen=True)
class SimulatedWeek:
    """The experiment's week, under the HPA that goes with some settings."""

    experiment: Experiment
    week: Week
    settings: Mapping[str, Value]

    @cached_property
    def autoscaler(self) -> Autoscaler:
        return self.week.autoscaler_for(self.settings, self.experiment.baseline or self.settings)

    @cached_property
    def simulation(self) -> Simulation:
        return simulate(self.week, self.autoscaler, self.week.request_of(self.settings))

    @property
    def borne(self) -> float:
        """The load that one pod had in the trials of these settings."""
        return self.week.borne_by_one_of(int(self.settings[self.week.pods_parameter]))

    def monthly_costs(self) -> list[float]:
        """For each step, what a month of as many pods would cost. It is empty with no prices."""
        cost = next((metric.cost for metric in self.experiment.spec.metrics if metric.cost), None)
        if cost is None or not cost.is_exact:
            return []
        values = self.experiment.values_for(self.settings)
        costs = {}
        for pods in set(self.simulation.pods):
            costs[pods] = cost.of(values | {"mean_pods": pods}, UNMEASURED, 0) or 0
        return [costs[pods] for pods in self.simulation.pods]

    def time_of(self, step: int) -> str | float:
        """In UTC, or for a week with no start as the hours since it began."""
        seconds, start = step * self.week.step_seconds, self.week.start
        if start is None:
            return round(seconds / 3600, 3)
        in_utc = start.astimezone(UTC) if start.tzinfo else start
        return (in_utc + timedelta(seconds=seconds)).strftime("%Y-%m-%d %H:%M")

    def capacity(self) -> tuple[str, ...]:
        """Sentences on the worst moment, and on the load at which the settings stop holding."""
        week, request = self.week, self.week.request_of(self.settings)
        loads = self.simulation.loads_per_pod()
        worst = loads.index(max(loads))
        when = f"{self.time_of(worst)} UTC" if week.start else f"hour {self.time_of(worst)}"
        whole, one_lost = (
            headroom(week, self.autoscaler, request, self.borne, lost) for lost in (0, 1)
        )
        return (
            f"In the trials, each pod had {self._amount(self.borne)}. In the simulation, the most "
            f"that one gets is {self._amount(loads[worst])}, at {when}, when "
            f"{self.simulation.serving[worst]} share {self._amount(week.traffic[worst])}.",
            f"With every pod up, {self._limit(whole)}.",
            f"With one pod lost at the worst moment, {self._limit(one_lost)}.",
        )

    def _limit(self, room: Headroom) -> str:
        if not room.ceiling:
            return "none is left"
        growth, peak = math.floor(100 * room.growth) / 100, max(self.week.traffic)
        more = "at least " if room.growth >= MOST_GROWTH else ""
        holds = (
            f"it holds up to {more}{growth:g} times this traffic, which is a peak of "
            f"{self._amount(growth * peak)}"
        )
        if room.steps_over:
            share = room.steps_over / len(self.week.traffic)
            exposed = f"{span(room.steps_over * self.week.step_seconds)} ({share:.1%} of the time)"
            beyond = f"a pod would get more than in the trials during {exposed}"
            holds = f"{beyond}, and {holds}" if growth else beyond
        return f"{holds}; however slowly load rises, the limit is {self._amount(room.ceiling)}"

    def _amount(self, load: float) -> str:
        return f"{load:,.0f} {self.week.unit}" if load >= 10 else f"{load:.2g} {self.week.unit}"


def simulated(experiment: Experiment, settings: Mapping[str, Value] | None) -> SimulatedWeek | None:
    """None unless the experiment has a week, and there are settings."""
    week = experiment.spec.week
    return SimulatedWeek(experiment, week, settings) if week and settings else None


def autoscaler_rows(experiment: Experiment, settings: Mapping[str, Value]) -> Table:
    """What the week derives from the baseline and from the settings, as rows of a comparison."""
    if experiment.spec.week is None or experiment.baseline is None:
        return []
    before, after = experiment.values_for(experiment.baseline), experiment.values_for(settings)
    rows = []
    for name, form in _ROWS.items():
        rows.append([name, form.format(before[name]), form.format(after[name]), ""])
    return rows
