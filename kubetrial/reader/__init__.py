"""Reads and checks files, offline, and reports all that is wrong at once, each with its line.

A reader for another kind of document takes the same steps as the one for experiments:
`read_documents` gives trees and a `Problems`, `spec.syntax.conform` fits a tree to a model's shape,
and `build` makes the model. `files` then lists the kind.
"""

from kubetrial.reader.assignments import check_assignments, parse_assignments
from kubetrial.reader.files import (
    Reading,
    Validation,
    load_experiment,
    read_either,
    read_experiment,
    read_hosting,
    validate_file,
)
from kubetrial.reader.models import build
from kubetrial.reader.problems import Finding, Problems
from kubetrial.reader.scheduler import read_schedulers
from kubetrial.reader.schema import json_schema
from kubetrial.reader.sources import Documents, Source, read_documents
