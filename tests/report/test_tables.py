"""Whatever users and programs write stays text."""

import csv
import io

from kubetrial import load_experiment
from kubetrial.report import as_csv, as_markdown
from kubetrial.store import TrialRecord, TrialValue
from tests.support.manifests import local_experiment


def test_csv_keeps_formulas_as_text_and_clashing_names_apart():
    experiment = load_experiment(
        local_experiment(sizes=("=1+1", "b"), metrics=[{"name": "size", "query": "-1"}])
    )
    values = (TrialValue(name="size", value=-1),)
    trial = TrialRecord(
        number=1, role="search", assignments={"size": "=1+1"}, message='@a,"b"\nc', values=values
    )

    (row,) = csv.DictReader(io.StringIO(as_csv(experiment, [trial])))

    assert (row["size"], row["values.size"], row["message"]) == ("'=1+1", "-1.0", '\'@a,"b"\nc')


def test_markdown_has_no_markup_but_its_own():
    table = as_markdown([["a", "b"], ["<img src=x>|\n![](y)", "*c*"]])

    assert len(table.splitlines()) == 3
    assert table.splitlines()[2].count("|") == 3
    assert not set(table) & set("<>![*")
