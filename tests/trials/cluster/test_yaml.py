"""YAML means to us what it means to kubectl, which is asked for each answer."""

import json

import pytest

from kubetrial import load_experiment
from kubetrial.files.syntax import as_yaml
from kubetrial.files.templates import render_trial
from kubetrial.kube.client.helm import documents
from tests.support import manifests as m
from tests.support.command import kubetrial
from tests.support.runs import Runner

_SCALARS = """
0644 -0644 0o644 0O644 089 0x1F 0X1F 0b101 0B101 1_000 1e3 1E3 1_0e3 1.0 .5 +1 1. 0. 1e 12:30 1:2:3
2024-01-02 2024-01-02T03:04:05Z = y N yes On off TRUE tRUE ~ null Null 1.2.3 0x 0_7 _1 1Gi 100m
"""
SCALARS = _SCALARS.split()


def as_kubectl_reads(kube, text):
    return json.loads(kube("annotate", "--local", "-o=json", "-f=-", "a-", stdin=text))


def test_manifests_and_helm_output_are_read_as_kubectl_reads_them(kube):
    text = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\nspec:\n"
    text += "".join(f"- {scalar}\n" for scalar in SCALARS)

    (ours,), theirs = documents(text), as_kubectl_reads(kube, text)

    assert dict(zip(SCALARS, ours["spec"], strict=True)) == dict(
        zip(SCALARS, theirs["spec"], strict=True)
    )


def test_text_that_we_write_stays_text_to_kubectl(kube):
    obj = m.core("ConfigMap", "a", data={f"k{n}": scalar for n, scalar in enumerate(SCALARS)})

    assert as_kubectl_reads(kube, as_yaml(obj))["data"] == obj["data"]


@pytest.mark.slow
def test_a_rendered_trial_keeps_its_text_when_it_is_read_again(tmp_path):
    file = tmp_path / "experiment.yaml"
    file.write_text(m.experiment("shop", ("1e3", "y")))

    printed = kubetrial("render", file).stdout

    assert "1e3" in printed
    assert "value: 1e3" not in printed


VOLUME = "volumes: [{name: v, configMap: {name: files, defaultMode: 0644}}]"
ONE = "containers: [{name: a, image: a}]"


def test_a_file_mode_is_octal_in_a_patch_a_job_and_a_document():
    source = f"""
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata: {{name: modes}}
spec:
  parameters: [{{name: size, min: 1, max: 2}}]
  metrics: [{{name: size, query: "{{{{ values.size }}}}"}}]
  patches:
  - targetRef: {{kind: Deployment, name: web}}
    patch: "spec: {{template: {{spec: {{ {VOLUME} }} }} }}"
  trialTemplate: {{spec: {{jobTemplate: {{spec: {{template: {{spec: {{{ONE}, {VOLUME}}}}}}}}}}}}}
---
{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{{ONE}, {VOLUME} }} }}
"""
    experiment = load_experiment(source)
    trial = render_trial(experiment, {"size": 1}, number=1, namespace="shop")

    for obj in (trial.patches[0].data, trial.job, experiment.resources[0]):
        assert '"defaultMode": 420' in json.dumps(obj)


def test_a_setup_manifest_is_created_as_kubectl_would_create_it(kube):
    manifest = f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web, annotations: {{since: 2024-01-02}}}}
spec:
  replicas: 0
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      {VOLUME}
      containers:
      - name: web
        image: unused
        args:
        - =
"""
    trial = m.IDLE | {
        "setupTasks": [{"name": "app", "volumeMounts": [{"name": "files", "mountPath": "/files"}]}],
        "setupVolumes": [{"name": "files", "configMap": {"name": "files"}}],
    }
    files = m.core("ConfigMap", "files", data={"web.yaml": manifest})
    source = m.experiment(kube.namespace, (1,), files, patches=[], metrics=m.SIZE, trial=trial)
    runner, seen = Runner(source), []
    runner.hooks["run"] = lambda _: seen.append(kube.get("deployment/web"))

    runner.go()

    pod = seen[0]["spec"]["template"]["spec"]
    assert seen[0]["metadata"]["annotations"]["since"] == "2024-01-02"
    assert pod["volumes"][0]["configMap"]["defaultMode"] == 0o644
    assert pod["containers"][0]["args"] == ["="]
