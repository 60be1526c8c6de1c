"""Renders an experiment's Go or Jinja2 templates into trials and queries. Nothing here does I/O.

Read `trial.py` first, and then `engine.py`, which picks the dialect. `scope.py` lists the names
that a template can use, and `limits.py` bounds its work.
"""

from kubetrial.templates.data import spell
from kubetrial.templates.errors import MissingData, TemplateError
from kubetrial.templates.model import (
    HelmSetting,
    LabelRole,
    PodSpan,
    QueryContext,
    RenderedPatch,
    RenderedSetup,
    RenderedTrial,
    Window,
)
from kubetrial.templates.placement import render_placement
from kubetrial.templates.queries import exact_value, is_exact, render_query
from kubetrial.templates.trial import render_trial, trial_name, variable_name
