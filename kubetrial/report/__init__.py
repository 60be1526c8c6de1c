"""Results, as tables, as text and as changes to commit. `page` is slow to import, so not here."""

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
from kubetrial.report.usage import unless_memory_climbs, usage_table
