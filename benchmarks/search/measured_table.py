"""A table of a real system, measured under every configuration, and how a search of it scores.

Every score is 0 at the table's optimum and at most 1, on logarithms of the objectives:

- `single`: regret on the first objective, where 1 is the median row, which is the baseline.
- `bounded`: the same among the rows in the second objective's best quarter; 1 until one is found.
- `pareto`: the share of the true front's hypervolume that is missing.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.search.queueing import Array
from kubetrial.spec import Assignments, Experiment, Value

TASKS = ("single", "bounded", "pareto")


class MeasuredTable:
    """Poses a CSV file as an experiment. Numbers become levels 1, 2, 3, and the rest categories."""

    def __init__(self, path: Path, objectives: str) -> None:
        """`objectives` names the measured columns, as in `throughput:max,latency:min`."""
        rows = pd.read_csv(path)
        directions = dict(each.split(":") for each in objectives.split(","))
        settings = rows.drop(columns=list(directions))
        self.name, self.metrics = path.stem, list(directions)
        self.signs = np.array([1 if way == "min" else -1 for way in directions.values()])
        self.values = rows[self.metrics].to_numpy(float)
        self.losses = self.signs * np.log(self.values)
        self.levels = settings.rank(method="dense").to_numpy(int)
        self.sizes = dict(zip(map(str, settings), self.levels.max(axis=0).tolist(), strict=True))
        self.categorical = [
            column.dtype.kind not in "if" or set(column) == {0, 1} for _, column in settings.items()
        ]
        self.baseline = int(np.argsort(self.losses[:, 0], kind="stable")[len(rows) // 2])
        self.bound = int(np.argsort(self.losses[:, -1], kind="stable")[len(rows) // 4])
        """The row whose second objective is the bound."""

    @property
    def tasks(self) -> tuple[str, ...]:
        return TASKS if len(self.metrics) > 1 else TASKS[:1]

    def experiment(self, task: str) -> Experiment:
        today = self.point(self.baseline)
        parameters = [
            {"name": name, "baseline": today[name]}
            | ({"values": categories(size)} if category else {"min": 1, "max": size})
            | ({} if category else {"scale": "linear"})
            for (name, size), category in zip(self.sizes.items(), self.categorical, strict=True)
        ]
        metrics: list[dict[str, object]] = [
            {"name": name, "minimize": bool(sign > 0), "type": "log", "query": r"(\d+)"}
            for name, sign in zip(self.metrics, self.signs, strict=True)
        ][: 1 if task == "single" else 2]
        if task == "bounded":
            side = "max" if self.signs[1] > 0 else "min"
            metrics[1] |= {"optimize": False, side: float(self.values[self.bound, 1])}
        spec = {"parameters": parameters, "metrics": metrics}
        return Experiment.model_validate({"metadata": {"name": self.name}, "spec": spec})

    def point(self, row: int) -> Assignments:
        columns = zip(self.sizes, self.levels[row].tolist(), self.categorical, strict=True)
        return {name: f"c{level}" if category else level for name, level, category in columns}

    def nearest(self, point: Mapping[str, Value]) -> int:
        """The row that stands for a point, as a table may lack a few."""
        gaps = np.abs(self.levels - [int(str(point[name]).lstrip("c")) for name in self.sizes])
        distances = np.where(self.categorical, gaps > 0, gaps / (self.levels.max(axis=0) - 1))
        return int(distances.sum(axis=1).argmin())

    def curve(self, task: str, rows: list[int]) -> list[float]:
        """The score after each trial."""
        if task == "pareto":
            corner = np.maximum(_front(self.losses).max(axis=0), np.median(self.losses, axis=0))
            corner += 0.1 * (corner - self.losses.min(axis=0))
            found = [_hypervolume(self.losses[rows[: n + 1]], corner) for n in range(len(rows))]
            return list((1 - np.array(found) / _hypervolume(self.losses, corner)).round(4))
        first = self.losses[:, 0]
        within = (self.losses[:, -1] <= self.losses[self.bound, -1]) | (task == "single")
        regret = (first - first[within].min()) / (np.median(first[within]) - first[within].min())
        return list(np.minimum.accumulate(np.where(within, regret.clip(max=1), 1)[rows]).round(4))


def categories(count: int) -> list[str]:
    return [f"c{level + 1}" for level in range(count)]


def _front(losses: Array) -> Array:
    ordered = losses[np.lexsort(losses.T[::-1])]
    return ordered[ordered[:, 1] < np.append(np.inf, np.minimum.accumulate(ordered[:-1, 1]))]


def _hypervolume(losses: Array, corner: Array) -> float:
    x, y = np.minimum(_front(losses), corner).T
    return float(np.diff(x, append=corner[0]) @ (corner[1] - y))
