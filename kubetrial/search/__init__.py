"""Choose which settings to try, when to stop, and what to recommend.

`Optimizer` and `SearchExhausted` are the public interface; the rest serves the flows. The two
classes that need scipy and scikit-optimize load on first use, because those take seconds to import
and most commands only read results.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kubetrial.search.observations import Observation, best_observed, pareto_front
from kubetrial.search.recommendation import Estimate, Recommendation, Verdict
from kubetrial.search.stopping import Ending, SearchExhausted, stop_reason

if TYPE_CHECKING:
    from kubetrial.search.confirmation import Confirmation
    from kubetrial.search.optimizer import Optimizer

__all__ = [
    "Confirmation",
    "Ending",
    "Estimate",
    "Observation",
    "Optimizer",
    "Recommendation",
    "SearchExhausted",
    "Verdict",
    "best_observed",
    "pareto_front",
    "stop_reason",
]


def __getattr__(name: str) -> object:
    if name in ("Confirmation", "Optimizer"):
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
