import math
import subprocess
import sys

import numpy as np
import pytest

from kubetrial.errors import InputError
from kubetrial.search import Observation, Optimizer
from tests.search.experiments import BOUNDED_LATENCY, COST, POD, experiment, run, service

POINT = {"cpu": 500, "memory": 512, "replicas": 2}
VALUES = {"cost": 1.0, "latency": 2.0}


@pytest.fixture
def optimizer():
    return Optimizer(experiment(POD, [COST, BOUNDED_LATENCY, {"name": "note", "optimize": False}]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((POINT | {"gpu": 1}, VALUES), "no parameter 'gpu'. It has: cpu, memory, replicas"),
        (({"cpu": 500}, VALUES), "lack parameter 'memory'"),
        ((POINT | {"cpu": 5}, VALUES), "'cpu' must be a whole number from 100 to 4000, not 5"),
        ((POINT | {"cpu": 500.5}, VALUES), "'cpu' must be a whole number"),
        ((POINT | {"cpu": "500"}, VALUES), "'cpu' must be a whole number"),
        ((POINT | {"cpu": None}, VALUES), "'cpu' must be a whole number"),
        (([500, 512, 2], VALUES), "a mapping from parameter names"),
        ((POINT, 3.0), "a mapping from metric names"),
        ((POINT, {"cost": 1}), "'latency' is missing"),
        ((POINT, VALUES | {"cost": math.nan}), "'cost' is nan"),
        ((POINT, VALUES | {"speed": 1}), "no metric 'speed'"),
        ((POINT, VALUES, {"cost": -1}), "error of metric 'cost' must be 0 or more"),
    ],
)
def test_bad_input_is_refused_with_its_reason(optimizer, arguments, message):
    with pytest.raises(InputError, match=message):
        optimizer.tell(*arguments)


def test_a_told_baseline_is_recognised_in_numpy_numbers(optimizer):
    baseline = {"cpu": 2000, "memory": 2048, "replicas": 4}
    optimizer.tell({k: np.int64(v) for k, v in baseline.items()}, VALUES | {"cost": np.float32(1)})

    assert optimizer.ask() != baseline


def test_a_warm_start_counts_the_results_that_it_can_use(optimizer):
    usable = [
        Observation(POINT | {"retired": 1}, VALUES),
        Observation({"cpu": 500}, {"latency": 3, "retired": 1}),
        Observation(POINT | {"cpu": 4100}, VALUES),
        Observation(POINT | {"memory": 64}, None),
    ]
    useless = [
        Observation(POINT | {"cpu": 64_000}, VALUES),
        Observation(POINT | {"cpu": "fast"}, VALUES),
        Observation(POINT, {"retired": 1}),
        Observation({"retired": 1}, VALUES),
    ]

    assert optimizer.warm_start(useless) == 0
    assert optimizer.warm_start(usable) == 4
    assert run(optimizer, service, 3)[0].assignments == {"cpu": 2000, "memory": 2048, "replicas": 4}


def test_reading_results_loads_no_numerical_library():
    code = "import sys, kubetrial.search; print(*{'numpy', 'scipy', 'skopt'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
