"""Results, as tables, as text, as an HTML page and as changes to commit.

Read `findings.py` first: it works out from the stored trials what every format shows.

- Text: `headline.py` has the answer, `summary.py` lines and short tables, `details.py` one trial,
  and `tables.py` CSV, JSON and Markdown. `units.py` and `timing.py` supply units and times.
- The page: `page.py`, with `charts.py` and `effects.py`. It is slow to import, so it is not
  imported here.
- Usage: `usage.py` shows it, and `parameters.py` states it by parameter for the search.
- Changes to commit: `kustomize.py` and `helm_values.py`.
- `result.py` has what a run returns to Python.
"""

from kubetrial.report.findings import Findings
from kubetrial.report.parameters import ResourceParameters
from kubetrial.report.result import Result, observation_of
from kubetrial.report.summary import (
    comparison,
    confirmation_table,
    describe,
    number,
    summarize,
    told_apart,
    trial_table,
)
from kubetrial.report.tables import as_csv, as_json, as_markdown
from kubetrial.report.usage import unless_peak_memory_is_unknown, usage_table
