"""What `promote` prints means to Kustomize and Helm what the trial meant to kubetrial."""

import json
import shutil
import subprocess

import pytest
import yaml

from kubetrial.cli import main
from kubetrial.files.syntax import as_yaml
from kubetrial.files.templates import HelmSetting, render_trial
from kubetrial.kube.client.helm import _option
from kubetrial.report.helm_values import as_values
from kubetrial.spec.objects import apply_patch
from tests.support import manifests as m
from tests.support import results as r

pytestmark = pytest.mark.service

ENV = [{"name": name, "value": v} for name, v in {"A": "y", "B": "1e3", "C": "a\nb"}.items()]
STRATEGIC = m.container_patch(env=ENV, resources={"limits": {"cpu": "{{ values.cpu }}m"}})
MERGE = m.container_patch(image="other:1") | {"type": "merge"}
JSON = {
    "type": "json",
    "targetRef": {"kind": "Deployment", "name": "web"},
    "patch": "- {op: add, path: /spec/replicas, value: {{ values.cpu }}}",
}
SELECTED = STRATEGIC | {
    "targetRef": {"kind": "Deployment"},
    "selector": {"matchLabels": {"tier": "front"}},
}


def output(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)


@pytest.mark.parametrize(
    ("patches", "kind"),
    [
        ([STRATEGIC], "Deployment"),
        ([MERGE], "Deployment"),
        ([STRATEGIC, JSON], "Component"),
        ([SELECTED], "Component"),
    ],
)
def test_kustomize_builds_what_the_trial_ran(patches, kind, tmp_path, capsys):
    experiment, expected = r.sizing(patches=patches), m.workload()
    r.store(experiment, r.searched(experiment, 1))
    for patch in render_trial(experiment, r.BASELINE, number=1, namespace="shop").patches:
        expected = apply_patch(expected, patch.type, patch.data)

    assert main(["promote", "tune", "--trial=1"]) == 0
    printed = capsys.readouterr().out
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/kustomization.yaml").write_text(printed)
    (tmp_path / "web.json").write_text(json.dumps(m.workload()))
    use = {"patches": [{"path": "tuned/kustomization.yaml"}]}
    use = {"components": ["tuned"]} if kind == "Component" else use
    (tmp_path / "kustomization.yaml").write_text(json.dumps({"resources": ["web.json"], **use}))

    assert yaml.safe_load(printed)["kind"] == kind
    assert output("kubectl", "kustomize", tmp_path) == expected


def test_helm_reads_the_values_as_it_read_the_options(tmp_path):
    texts = ["7", "-7", "007", "0", "1.5", "1e3", "TRUE", "on", "y", "a,b", "{1,x}", "", "250m"]
    settings = [
        *(HelmSetting(f"plain.k{index}", text, False) for index, text in enumerate(texts)),
        *(HelmSetting(f"forced.k{index}", text, True) for index, text in enumerate(texts)),
        HelmSetting(r"notes.example\.com/a", "b", False),
        HelmSetting("env[1].value", "2", False),
        HelmSetting("env[0].name", "A", False),
    ]
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 0.1.0}")
    (tmp_path / "templates/echo.yaml").write_text("given: {{ toJson .Values }}")
    (tmp_path / "tuned.yaml").write_text(as_yaml(as_values(settings)))

    from_file = output("helm", "template", tmp_path, f"--values={tmp_path}/tuned.yaml")

    assert from_file == output("helm", "template", tmp_path, *map(_option, settings))
    assert from_file["given"]["plain"]["k0"] == 7
