"""What the trials so far say about any configuration, tried or not."""

from kubetrial.search.model.belief import Belief, Forecast

__all__ = ["Belief", "Forecast"]
