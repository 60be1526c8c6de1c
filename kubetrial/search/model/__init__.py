"""Predicts, from the trials so far, what any configuration would measure.

Read `surrogate.py` first: it combines a model of each metric, which `fitting.py` chooses, with the
models of failures (`failures.py`) and of CPU and memory use (`usage.py`).
"""

from kubetrial.search.model.surrogate import Prediction, Surrogate

__all__ = ["Prediction", "Surrogate"]
