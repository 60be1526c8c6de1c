"""Results, as tables, as text, as an HTML page and as changes to commit.

Read `verdict.py` first: it has the one answer that every format shows. `findings.py` works that out
from the stored trials, and `changes.py` lists the fields that a change alters.

- Text: `summary.py` has lines and short tables, `details.py` one trial, `usage.py` what the pods
  used, and `tables.py` CSV, JSON and Markdown. `units.py` and `timing.py` supply units and times.
- The page: `page.py`, with `charts.py` and `effects.py`. It is slow to import, so it is not
  imported here.
- Changes to commit: `kustomize.py` and `helm_values.py`.
- `result.py` has what a run returns to Python, and `observations.py` what the search is told.
"""

from kubetrial.report.changes import Change
from kubetrial.report.findings import Findings
from kubetrial.report.observations import observation_of
from kubetrial.report.result import Result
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
from kubetrial.report.usage import usage_table
from kubetrial.report.verdict import Verdict
