"""Reads and checks files, offline, and reports all that is wrong at once, each with its line.

A reader for another kind of document takes the same steps as the one for experiments:
`read_documents` gives trees and a `Problems`, `spec.syntax.conform` fits a tree to a model's shape,
and `build` makes the model. `files` then lists the kind.
"""

from kubetrial.files.assignments import check_assignments, parse_assignments
from kubetrial.files.problems import Finding, Problems, build
from kubetrial.files.reading import (
    Reading,
    Validation,
    load_experiment,
    read_either,
    read_experiment,
    read_hosting,
    validate_file,
)
from kubetrial.files.scheduler import read_schedulers
from kubetrial.files.schema import json_schema
from kubetrial.files.sources import Documents, Source, read_documents
