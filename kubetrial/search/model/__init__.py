"""What the trials so far say about any configuration, tried or not."""

from kubetrial.search.model.belief import SURE, Belief, Forecast

__all__ = ["SURE", "Belief", "Forecast"]
