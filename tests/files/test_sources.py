"""However a file was saved or handed over, it reads the same, or is refused with its line."""

import io
import json
import logging
import subprocess
import sys

import pytest
import yaml

from kubetrial.errors import InputError
from kubetrial.files import load_experiment, read_experiment, validate_file
from kubetrial.redaction import redact
from kubetrial.spec import Experiment
from tests.files.support import JINJA, SHOP, document, errors, only_error, only_warning, read

DATA = yaml.safe_load(SHOP)
CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {day: 2024-01-31}\n"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"


@pytest.mark.parametrize(
    "content",
    [
        SHOP.encode("utf-8-sig"),
        SHOP.replace("\n", "\r\n").encode(),
        SHOP.replace("\n", "\r").encode(),
        SHOP.encode("utf-16"),
        SHOP.encode("utf-16-le"),
        SHOP.encode("utf-16-be"),
        SHOP.encode("utf-32"),
        f"---\n# nothing\n---\n{SHOP}...\n---\n".encode(),
        json.dumps(DATA, indent="\t").encode(),
        json.dumps([DATA]).encode(),
        yaml.dump({"apiVersion": "v1", "kind": "List", "items": [DATA]}).encode(),
        SHOP.replace("min: 100", 'min: "100"').replace("true", '"true"').encode(),
        SHOP.replace("    min: 100\n", "    <<: [&low {min: 100, max: 1}, *low]\n").encode(),
        SHOP.replace("  metrics:", "  constraints:\n  replicas: null\n  metrics:").encode(),
    ],
    ids=lambda _: "",
)
def test_every_way_of_saving_reads_alike(content, tmp_path):
    path = tmp_path / "experiment.yaml"
    path.write_bytes(content)
    reading = read_experiment(path)
    assert reading.experiment.spec == read(SHOP).spec
    assert (reading.experiment.directory, reading.warnings) == (str(tmp_path), ())


def test_standard_input_starts_from_the_working_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SHOP.encode("utf-16"))))
    assert read("-").directory == str(tmp_path)


def test_the_stored_form_reads_back_equal(tmp_path):
    (tmp_path / "e.yaml").write_text(f"{SHOP}---\n{CONFIG}")
    experiment = read(tmp_path / "e.yaml")
    stored = json.loads(json.dumps(experiment.to_object()))
    assert experiment.resources[0]["data"] == {"day": "2024-01-31"}
    assert Experiment.model_validate(stored) == read(stored) == read(experiment) == experiment


def test_a_constant_of_zero_survives_being_stored():
    parameters = [{"name": "a", "min": 0, "max": 0}, {"name": "b", "min": -5, "max": 0}]
    experiment = read(document(JINJA, parameters=parameters))
    assert read(experiment.to_object()) == read(experiment) == experiment


def test_a_model_is_checked_too():
    unchecked = Experiment.model_validate(document(parameters=[{"name": "a", "min": 2, "max": 1}]))
    assert only_error(unchecked).startswith("<dict>:spec.parameters[0].min: `a` has `min` 2 above")


def test_output_of_kubectl_get_loses_the_servers_additions():
    added = {"uid": "1", "generation": 2, "managedFields": [{"manager": "kubectl"}]}
    added["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    item = {
        "metadata": {"name": "shop", **added},
        "spec": DATA["spec"],
        "status": {"phase": "Idle"},
    }
    listed = {"apiVersion": DATA["apiVersion"], "kind": "ExperimentList", "items": [item]}
    assert read(yaml.dump(listed)) == read(SHOP)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("missing.yaml", "missing.yaml: no such file or directory; check the path"),
        ("/", "/: this is a folder"),
        ("# nothing\n", "<text>:1: there are no documents"),
        ("hello\n", "<text>:1: a document must be a mapping"),
        (CONFIG, "<text>:1: there is no Experiment here, only 1 ConfigMap"),
        (f"{SHOP}---\n{SHOP}", "<text>:30: this is a second Experiment"),
        (SHOP.replace("v1beta2", "v1beta3"), "did you mean `optimize.stormforge.io/v1beta2`?"),
        (SHOP.replace("Experiment", "Experimnt"), "<text>:2: kubetrial does not read the kind"),
        (SHOP.partition("\n")[2], "<text>:1: the document has no `apiVersion`"),
        (SHOP.replace("    max", "\tmax"), "indent with spaces, not tabs"),
        (SHOP.replace('"', ""), "<text>:13: a value that starts with {{"),
        (SHOP.replace("cost", "co\0st"), "<text>:11: U+0000 is a control character"),
        (SHOP.replace("cost", "!!python/name:os.system"), "<text>:11: YAML tags are not supported"),
        ("a: &a [*a]\n", "<text>:1: this alias has no finished anchor"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_is_no_experiment_gets_one_clear_error(text, expected):
    assert expected in only_error(text)


def test_other_encodings_are_not_guessed(tmp_path):
    (tmp_path / "e.yaml").write_bytes(SHOP.encode("latin-1"))
    assert "e.yaml:18: this is not UTF-8 text" in only_error(tmp_path / "e.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "#" * 9 * 2**20 + "\n",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 100}]\n",
    ],
    ids=["nesting", "size", "aliases", "aliased text"],
)
def test_limits(text):
    assert "the limit of" in only_error(text)


def test_a_dict_that_holds_itself_is_refused():
    data = document()
    data["spec"]["again"] = data
    assert "nested deeper than the limit" in only_error(data)


def test_the_last_of_a_repeated_key_wins_but_not_silently():
    text = SHOP.replace("    max: 2000\n", "    max: 2000\n    max: 900\n")
    assert read(text).spec.parameters[0].max == 900
    assert only_warning(text).startswith("<text>:10: `max` is already given on line 9")


def test_documents_run_together_are_an_error():
    assert "put `---` between documents" in errors(CONFIG + SHOP)[1]


@pytest.mark.parametrize(
    "body",
    [
        "stringData: {a: 'hunter2-1}",
        "stringData:\n  a: hunter2-2: x",
        "stringData:\n  a: *hunter2-3",
        "stringData:\n  a: !hunter2-4",
        "stringData: hunter2-5",
        "data: {a: hunter2-6}",
    ],
)
def test_errors_never_quote_a_secret(body):
    assert "hunter2" not in only_error(f"{SHOP}---\n{SECRET}{body}\n")


def test_secret_values_are_masked_from_then_on():
    read(
        f"{SHOP}---\n{SECRET}stringData: {{a: plain-swordfish}}\ndata: {{b: Y29kZWQtaGVycmluZw==}}"
    )
    assert redact("plain-swordfish and coded-herring") == "*** and ***"


def test_load_logs_warnings(caplog):
    with caplog.at_level(logging.WARNING, "kubetrial"):
        load_experiment(SHOP.replace("minimize", "Minimize"))
    assert caplog.messages == ["<text>:12: `Minimize` is taken as `minimize`; write it so"]


def test_validate_takes_any_mix_of_documents():
    shop = "Experiment shop (1 parameter, 1 metric, 1 patch, budget 20)"
    assert (
        validate_file("---\n".join([SHOP, CONFIG, SHOP])).summary == f"{shop}, {shop}, 1 ConfigMap"
    )
    assert validate_file(f"{CONFIG}---\n{CONFIG}").summary == "2 ConfigMaps"


def test_validate_checks_the_pods_of_workloads():
    text = "apiVersion: apps/v1\nkind: Deployment\nspec:\n  template:\n    spec:\n"
    text += "      containers:\n      - name: a\n"
    with pytest.raises(InputError, match=r"(?s):1: .* no `metadata.name`.*:7: .* no `image`"):
        validate_file(text)


@pytest.mark.slow
def test_reading_imports_nothing_heavy():
    code = (
        "import sys, kubetrial.files as r; r.validate_file('-');"
        "print({'jinja2', 'kubernetes', 'numpy', 'pandas', 'prefect'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], input=SHOP.encode()) == b"set()\n"
