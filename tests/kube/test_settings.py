"""Comparing a pod with what was asked for."""

import pytest

from kubetrial.kube.status.settings import differences
from tests.support import manifests as m


def workload(memory="32Mi", options="-Xmx1g"):
    variables = [{"name": "OPTIONS", "value": options}]
    return m.workload(container={"resources": {"limits": {"memory": memory}}, "env": variables})


def pod(**settings):
    return {"kind": "Pod", "spec": workload(**settings)["spec"]["template"]["spec"]}


@pytest.mark.parametrize(("asked", "has"), [("1Gi", "1024Mi"), (1000, "1k"), ("0.1m", "1m")])
def test_another_spelling_of_an_amount_is_no_difference(asked, has):
    assert differences(workload(asked), pod(memory=has)) == []


def test_with_an_original_only_what_was_patched_counts():
    assert differences(workload(), pod(memory="64Mi"), workload()) == []
    assert differences(workload(), pod(memory="64Mi")) == [
        "the memory limit of container web is 64Mi, not 32Mi"
    ]


def test_a_patched_variable_may_be_extended_but_not_replaced():
    asked, original = workload(options="-Xmx2g"), workload()

    assert differences(asked, pod(options="-Xmx2g -javaagent:otel.jar"), original) == []
    assert differences(asked, pod(options="-Xmx2gb"), original) == [
        "variable OPTIONS of container web is overridden"
    ]


def test_resources_of_the_whole_pod_are_compared_too():
    asked = workload()
    asked["spec"]["template"]["spec"]["resources"] = {"requests": {"cpu": "1"}}

    assert differences(asked, pod()) == ["the cpu request of the pod is unset, not 1"]
