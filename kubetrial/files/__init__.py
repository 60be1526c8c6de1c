"""Reads and checks users' files, offline, and reports all that is wrong at once, with its lines.

Read `reading.py` first. `sources.py` gives a file's documents as trees, `syntax/` fits a tree to a
model's shape, and `problems.py` builds the model. `redsky/` converts older layouts, `checks/` has
the rules, and `inference/` fills in roles and units. `templates/` renders what a file describes.
`hosting/` and `scheduler/` read the two other kinds of file in the same steps.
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
