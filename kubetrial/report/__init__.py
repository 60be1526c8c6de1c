"""Results, as tables and as text."""

from kubetrial.report.result import Result, observation_of
from kubetrial.report.summary import comparison, describe, number, summarize, trial_table
from kubetrial.report.tables import as_csv, as_json, as_markdown

__all__ = [
    "Result",
    "as_csv",
    "as_json",
    "as_markdown",
    "comparison",
    "describe",
    "number",
    "observation_of",
    "summarize",
    "trial_table",
]
