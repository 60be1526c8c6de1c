"""What to try while there is nothing to model: points far from all that were tried."""

import numpy as np
from scipy.spatial.distance import cdist

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory

_CHOICES = 8
"""Few, because the furthest of many random points is always in a corner."""
_STEP = 0.15


def spread_out(history: SearchHistory, rng: np.random.Generator, *, safely: bool) -> Array:
    """Points, best first. `safely` aims for a trial that works, instead of covering the space."""
    space = history.space
    tried = np.vstack([history.points(history.observations), history.running])
    unit = rng.random((_CHOICES, len(space.axes)))
    if not len(tried):
        unit = 0.25 + unit / 2  # ranges are mostly chosen around a sensible guess
    resources = space.resources.all
    if safely and history.baseline is not None and not history.observations:
        # The baseline is still running. Explore its cheaper neighbours, as the model soon will.
        steps = _STEP * (2 * unit - 1)
        steps[:, resources] -= _STEP * rng.uniform(0.5, 1.5)
        points = space.from_unit(space.to_unit(history.baseline[None]) + steps, rng)
    elif safely and resources:
        unit[:, resources] = 1 - unit[:, resources] ** 2 / 2
        points = space.from_unit(unit, rng)
    else:
        points = space.sample(_CHOICES, rng) if len(tried) else space.from_unit(unit, rng)
    room = cdist(space.features(points), space.features(tried)).min(axis=1, initial=np.inf)
    return points[np.argsort(-room)]
