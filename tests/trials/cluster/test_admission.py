"""Namespaces with Pod Security, quotas, LimitRanges and assigned user ids."""

import json

import pytest

from kubetrial import InputError
from kubetrial.experiments.tuning.steps import Tuning, TuningRequest
from kubetrial.kube.namespace_policy import NamespacePolicy
from kubetrial.workloads.options import WorkloadOptions
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner, run

RESTRICTED = "pod-security.kubernetes.io/enforce=restricted"
UID_RANGE = "openshift.io/sa.scc.uid-range"
FIRST_ID = 1000680000
COUNTED = {"requests.cpu": "4", "requests.memory": "4Gi", "limits.cpu": "4", "limits.memory": "4Gi"}


def demand_resources(kube):
    kube.apply(m.core("ResourceQuota", "all", spec={"hard": COUNTED}))
    eventually(lambda: kube.get("quota/all")["status"].get("used"))


def limit_range(*limits):
    return m.core("LimitRange", "bounds", spec={"limits": list(limits)})


def assign_user_ids(kube):
    """As OpenShift's `restricted-v2` does, refuse a pod that asks for a user outside the range."""
    kube("annotate", "namespace", kube.namespace, f"{UID_RANGE}={FIRST_ID}/10000")
    ids = (
        f"object.spec.securityContext.?{f}.orValue({FIRST_ID})" for f in ("runAsUser", "fsGroup")
    )
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["CREATE"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": f"{each} >= {FIRST_ID}"} for each in ids],
        },
        "ValidatingAdmissionPolicyBinding": {
            "policyName": kube.namespace,
            "validationActions": ["Deny"],
        },
    }
    version = "admissionregistration.k8s.io/v1"
    kube.apply_cluster_wide(
        *(m.core(k, kube.namespace, apiVersion=version, spec=spec) for k, spec in specs.items())
    )


def test_setup_and_prometheus_pods_pass_every_rule_of_a_strict_namespace(kube):
    assign_user_ids(kube)
    kube("label", "namespace", kube.namespace, RESTRICTED)
    demand_resources(kube)
    kube.apply(limit_range({"type": "Pod", "max": {"cpu": "600m", "memory": "600Mi"}}))
    seed = {"name": "seed", "image": m.BUSYBOX, "command": ["sh", "-c"]}
    seed["args"] = [f"[ $(id -u) = {FIRST_ID} ]"]
    tasks = [seed, {"name": "monitoring", "args": ["prometheus"]}]
    up = [{"name": "up", "type": "prometheus", "query": "scalar(up)"}]
    trial = m.IDLE | {"setupTasks": tasks, "approximateRuntime": "2s"}

    runner = run(m.experiment(kube.namespace, (1,), patches=[], metrics=up, trial=trial))

    assert (runner.trials[0].measured, runner.retries, runner.warnings) == ({"up": 1}, [], "")


@pytest.mark.parametrize(
    "limits",
    [
        {"type": "Container", "min": {"cpu": "100m", "memory": "128Mi"}, "max": {"cpu": "200m"}},
        {"type": "Container", "maxLimitRequestRatio": {"cpu": "3", "memory": "1"}},
        {"type": "Container", "default": {"cpu": "10m"}},
        {"type": "Pod", "min": {"memory": "1Gi"}, "max": {"cpu": "101m", "memory": "1Gi"}},
    ],
)
def test_a_fitted_pod_is_admitted_under_any_limit_range(kube, limits):
    kube.apply(bounds := limit_range(limits))
    sized = {"requests": {"cpu": "25m", "memory": "64Mi"}, "limits": {"cpu": 1, "memory": "1Gi"}}
    containers = [{"name": "a", "image": "a", "resources": sized}, {"name": "b", "image": "b"}]
    policy = NamespacePolicy(limit_ranges=[kube.get(f"limitrange/{bounds['metadata']['name']}")])

    pod = policy.fitted(m.core("Pod", "p", spec={"containers": containers}))

    assert "created" in kube("create", "--dry-run=server", "-f=-", stdin=json.dumps(pod))


def test_the_plan_refuses_a_job_whose_pods_would_not_be_admitted(kube):
    source = m.experiment(kube.namespace, patches=[])
    demand_resources(kube)
    with pytest.raises(
        InputError, match=r"a pod of Job .* would be refused: .*must specify limits"
    ):
        Runner(source)

    kube("label", "namespace", kube.namespace, RESTRICTED)
    with pytest.raises(InputError, match="violates PodSecurity"):
        Runner(source)


def test_the_plan_warns_that_a_patched_workload_could_not_replace_its_pods(kube):
    claim = {"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    claim["spec"]["resources"] = {"requests": {"storage": "1Mi"}}
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    kube.apply(
        m.workload("StatefulSet", container=mounts, replicas=0, volumeClaimTemplates=[claim])
    )
    patches = [m.container_patch("StatefulSet")]
    source = m.experiment(kube.namespace, patches=patches, metrics=m.SIZE, trial=m.IDLE)
    assert Runner(source).warnings == ""

    kube("label", "namespace", kube.namespace, RESTRICTED)

    assert "StatefulSet" in (warnings := Runner(source).warnings)
    assert "may be refused: violates PodSecurity" in warnings


def test_the_load_of_tune_takes_the_assigned_user_and_the_plan_tries_the_copys_pods(kube):
    kube.apply(m.workload(), m.service())
    kube("annotate", "namespace", kube.namespace, f"{UID_RANGE}={FIRST_ID}/10000")
    kube("label", "namespace", kube.namespace, RESTRICTED)

    load = WorkloadOptions(path="/")
    request = TuningRequest(workload="deploy/web", namespace=kube.namespace, options=load)
    drafted = Tuning(request).draft

    load = drafted.experiment().trial.job_template["spec"]["template"]["spec"]
    assert load["securityContext"]["runAsUser"] == FIRST_ID
    (refusal,) = [line for line in Runner(drafted.text).warnings.splitlines() if "refused" in line]
    assert f"a pod of Deployment {kube.namespace}/kubetrial-web-" in refusal
    assert "violates PodSecurity" in refusal
