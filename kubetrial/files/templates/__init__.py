"""Renders an experiment's Go or Jinja2 templates into trials and queries. Nothing here does I/O.

Read `trial.py` first, and then `engine.py`, which picks the dialect. `scope.py` lists the names
that a template can use, and `limits.py` bounds its work.
"""

from kubetrial.files.templates.data import spell
from kubetrial.files.templates.errors import MissingData, TemplateError
from kubetrial.files.templates.model import (
    HelmSetting,
    LabelRole,
    PodSpan,
    QueryContext,
    RenderedPatch,
    RenderedSetup,
    RenderedTrial,
    Window,
)
from kubetrial.files.templates.trial import (
    exact_value,
    is_exact,
    render_placement,
    render_query,
    render_trial,
    trial_name,
    variable_name,
)
