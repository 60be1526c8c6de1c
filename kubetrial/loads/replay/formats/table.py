"""A table with a header, as log services export: CSV, or with tabs or semicolons.

time,method,url,status
2025-01-02T10:00:00Z,GET,/a,200
"""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice

from kubetrial.loads.replay.formats.fields import Layout, entry_of, layout_of
from kubetrial.loads.replay.formats.interface import Entry, LogFormat

_MOST_LINES_ABOVE_HEADER = 20

Row = tuple[dict[str, str], Layout] | None
"""None stands for a line that is not one of the table's rows."""


def records(start: str, lines: Iterable[str]) -> Iterator[Row] | None:
    for number, line in enumerate(islice(start.split("\n"), _MOST_LINES_ABOVE_HEADER)):
        if line.lstrip().startswith(("{", "[")):
            continue
        for delimiter in "\t,;|":
            header = _cells(line, delimiter)
            layout = layout_of(tuple(header))
            if layout and layout.has_time:
                return _rows(lines, number, header, delimiter, layout)
    return None


def _rows(
    lines: Iterable[str], header_number: int, header: list[str], delimiter: str, layout: Layout
) -> Iterator[Row]:
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        cells = _cells(line, delimiter) if number > header_number else []
        if cells:
            cells += [""] * (len(header) - len(cells))
            yield dict(zip(header, cells, strict=False)), layout
        else:
            yield None


def _cells(line: str, delimiter: str) -> list[str]:
    """Each line is read alone, so that a scanner's stray quote cannot swallow those after it."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def parse(row: Row) -> Entry | None:
    return entry_of(*row) if row else None


FORMAT = LogFormat("CSV and TSV", parse, records)
