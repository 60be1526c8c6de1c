"""The optimisers under comparison, each behind kubetrial's own ask and tell.

The peers get every help that an expert would give them: the baseline first, the same logarithmic
scales, logarithms of the metrics, a short random start, and failures as timeouts to learn from.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Literal, Protocol

from benchmarks.search.problems import Problem, Values
from kubetrial.search import Optimizer
from kubetrial.search.axis import Axis
from kubetrial.spec import Assignments, Parameter, Value
from kubetrial.spec.space import Search

if TYPE_CHECKING:
    from optuna import Trial

START_UP = 5
_FEW = 32


class Contender(Protocol):
    def ask(self) -> Assignments: ...

    def tell(self, assignments: Mapping[str, Value], values: Values | None) -> None: ...


class Optuna:
    """Runs one trial at a time. It imports Optuna late, to keep it out of others' memory."""

    def __init__(self, problem: Problem, seed: int, sampler: Literal["TPE", "GP"]) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        samplers = {
            "TPE": partial(optuna.samplers.TPESampler, multivariate=True),
            "GP": partial(optuna.samplers.GPSampler),
        }
        self._problem = problem
        self._study = optuna.create_study(
            sampler=samplers[sampler](seed=seed, n_startup_trials=START_UP),
            directions=["minimize"] * len(problem.experiment.objectives),
        )
        self._trial: Trial | None = None
        if baseline := problem.experiment.baseline:
            self._study.enqueue_trial(baseline)

    def ask(self) -> Assignments:
        trial = self._trial = self._study.ask()
        return {p.name: _suggest(trial, p) for p in self._problem.experiment.spec.parameters}

    def tell(self, assignments: Mapping[str, Value], values: Values | None) -> None:
        problem = self._problem
        if self._trial is None:
            self._study.enqueue_trial(dict(assignments))
            self.ask()
        trial, self._trial = self._trial, None
        if values is None and problem.timed_out:
            values = problem.timed_out(assignments)
        assert trial is not None
        assert values is not None
        scale: Callable[[float], float] = math.log if problem.logged else float
        for metric in problem.experiment.spec.metrics:
            if metric.max is not None:
                trial.set_constraint(metric.name, scale(values[metric.name]) - scale(metric.max))
        self._study.tell(trial, [scale(values[m.name]) for m in problem.experiment.objectives])


def _suggest(trial: "Trial", parameter: Parameter) -> Value:
    """A wide range of integers goes as a float, which Optuna's GP searches far better."""
    name, low, high, log = parameter.name, parameter.min, parameter.max, Axis(parameter).log
    if parameter.values:
        return trial.suggest_categorical(name, parameter.values)
    if parameter.kind == "int" and high - low < _FEW:
        return trial.suggest_int(name, int(low), int(high), log=log)
    value = trial.suggest_float(name, low, high, log=log)
    return round(value) if parameter.kind == "int" else value


def _selected(problem: Problem, seed: int, algorithm: Literal["random", "gp"]) -> Contender:
    experiment = problem.experiment
    changes = {"search": Search(algorithm=algorithm), "burn_in": START_UP}
    spec = experiment.spec.model_copy(update=changes)
    return Optimizer(experiment.model_copy(update={"spec": spec}), seed)


OURS = "kubetrial"
PEERS: dict[str, Callable[[Problem, int], Contender]] = {
    "Random": partial(_selected, algorithm="random"),
    "scikit-optimize GP": partial(_selected, algorithm="gp"),
    "Optuna TPE": partial(Optuna, sampler="TPE"),
    "Optuna GP": partial(Optuna, sampler="GP"),
}


def create(name: str, problem: Problem, seed: int) -> Contender:
    return Optimizer(problem.experiment, seed) if name == OURS else PEERS[name](problem, seed)
