"""Chooses which settings to try, when to stop, and what to recommend.

Read `optimizer.py` first, for the search, and then `confirmation.py`, for the proof after it.

- `samplers/` proposes points, and `model/` predicts the metrics, failures and usage at them.
- `space.py`, `axis.py` and `constraints.py` turn parameters into arrays.
- `candidates.py`, `evidence.py`, `comparison.py` and `conclusions.py` are confirmation's steps.
- `side_by_side.py` and `paired_windows.py` compare runs that were made at the same time, and
  `memory_growth.py` judges memory that climbs.
- `observations.py`, `ranking.py`, `stopping.py` and `recommendation.py` need no
  numerical library.

`Optimizer` and `Confirmation` load on first use, because scipy and scikit-optimize take seconds to
import and most commands only read results.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kubetrial.search.observations import Observation, ResourceUsage, with_absolute_bounds
from kubetrial.search.ranking import best_observed, pareto_front
from kubetrial.search.recommendation import ConfirmationRun, Estimate, Recommendation
from kubetrial.search.stopping import (
    PODS_A_BATCH,
    Ending,
    SearchExhausted,
    expected_batches,
    expected_confirmation_runs,
    stop_reason,
)

if TYPE_CHECKING:
    from kubetrial.search.confirmation import Confirmation
    from kubetrial.search.optimizer import Optimizer

__all__ = ["Optimizer", "SearchExhausted"]


def __getattr__(name: str) -> object:
    if name in ("Confirmation", "Optimizer"):
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
