"""The Model resources: their definition, their metadata, and who else may act on them."""

import json
import re

import pytest

from kubetrial.errors import InputError, KubetrialError
from tests.conftest import ROOT
from tests.hosting.support import hosting
from tests.support import manifests as m
from tests.support.proxy import write_kubeconfig


@pytest.mark.long
def test_an_edited_record_is_put_right_and_keeps_what_others_added(sagemaker):
    (name,) = sagemaker.apply(hosting()).values()
    before, theirs = sagemaker.models()[name], {"theirs": "kept"}
    edit = {"metadata": {"labels": theirs, "annotations": theirs}, "spec": {"region": "moon-1"}}
    sagemaker.kube("patch", f"models/{name}", "--type=merge", "-p", json.dumps(edit))
    sagemaker.requests.clear()

    sagemaker.schedule()

    after = sagemaker.models()[name]
    assert after["spec"] == before["spec"]
    assert after["metadata"]["labels"] == before["metadata"]["labels"] | theirs
    assert after["metadata"]["annotations"] == theirs
    assert not [each for each in sagemaker.requests if "customresourcedefinitions" in each]


def test_nothing_is_recorded_while_the_old_operator_watches_the_namespace(sagemaker):
    kube, name = sagemaker.kube, "sagemaker-k8s-operator-controller-manager"
    scoped = {"args": [f"--namespace={kube.namespace}"], "command": ["sleep", "1000"]}
    operator = m.workload(name=name, container=scoped)
    operator["spec"]["template"]["spec"]["schedulerName"] = "none"
    kube("create", "-f", "-", stdin=json.dumps(operator))

    with sagemaker.without_writes(), pytest.raises(InputError, match=f"{name}.*scale it to 0"):
        sagemaker.apply(hosting())

    assert sagemaker.run(hosting(), namespace=kube.sibling("other").namespace).changes.actions


@pytest.mark.long
def test_the_role_in_the_manual_is_enough(kubernetes, tmp_path, monkeypatch):
    kube, manual = kubernetes.kube, (ROOT / "docs/hosting.md").read_text()
    kubernetes.apply(hosting(name="first"))  # which, as an admin would, installs the definition
    kubernetes.destroy("first")
    kube("create", "-f", "-", stdin=re.search(r"```yaml\n([^`]*kind: Role\n[^`]*)", manual)[1])
    kube.apply(m.core("ServiceAccount", "kubetrial"))
    account = f"--serviceaccount={kube.namespace}:kubetrial"
    kube("create", "rolebinding", "hosting", "--role=kubetrial-hosting", account)
    (known,) = json.loads(kube("config", "view", "--raw", "--minify", "-o", "json"))["clusters"]
    token = kube("create", "token", "kubetrial")
    config = write_kubeconfig(tmp_path / "config", token=token, **known["cluster"])
    monkeypatch.setenv("KUBECONFIG", str(config))

    kubernetes.apply(hosting("v1"))
    kubernetes.apply(hosting("v2", count=2))
    with pytest.raises(KubetrialError, match=kubernetes.cause):
        kubernetes.apply(hosting("broken"))
    kubernetes.destroy()

    assert not kubernetes.census()
