"""`promote --write`, and the printed forms that ask the cluster, on real deployments."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
import yaml

from kubetrial.delivery import writing
from kubetrial.delivery.promotion import Promotion
from kubetrial.experiments.operations.results import findings_of
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.report.kustomize import names_before_affixes
from tests.delivery.support import changed_lines, containers, contents, create, pair, rendered
from tests.support import manifests as m
from tests.support import results as r
from tests.support.command import COMMAND
from tests.support.services import SERVICES

TUNED = {"cpu": 300, "memory": 512, "mode": "a"}


def tuned(name="web", container="web", experiment_name="tune", cluster=None, **spec):
    """Stores an experiment in namespace `shop` that has proven 300m of CPU against 800m."""
    patch = m.container_patch(name=name, resources={"requests": {"cpu": "{{ values.cpu }}m"}})
    patch["patch"] = patch["patch"].replace('"web"', f'"{container}"')
    experiment = r.sizing(**{"budget": 2, "patches": [patch], "name": experiment_name} | spec)
    trials = [r.measured(experiment, 1, r.BASELINE, "baseline"), r.measured(experiment, 2, TUNED)]
    r.store(experiment, trials, conclude=True, cluster=cluster or Kubeconfig.load().server)


@pytest.fixture
def promote(call):
    return partial(call, "promote", "tune")


@pytest.fixture
def here(kube, monkeypatch):
    """Makes the stored experiments name the test's namespace."""
    text = m.experiment
    monkeypatch.setattr(m, "experiment", lambda _, **spec: text(kube.namespace, **spec))
    return kube


def cpu(obj):
    return containers(obj)[0]["resources"]["requests"]["cpu"]


def idle(name):
    return m.workload(name=name, container={"resources": {"requests": {"cpu": "800m"}}}, replicas=0)


def test_a_prefixed_overlay_builds_the_new_settings_from_a_component_or_a_write(
    here, promote, tmp_path
):
    base = {"resources": ["api.yaml", "db.yaml"]}
    files = {"kustomization.yaml": base, "api.yaml": idle("web"), "db.yaml": idle("web-db")}
    create(tmp_path / "repo/base", files)
    overlay = "namePrefix: staging-\nresources: [../base]\n"
    staging = create(tmp_path / "repo/staging", {"kustomization.yaml": overlay})
    here("apply", "-k", staging)
    tuned("staging-web-db")

    create(tmp_path / "repo/tuned", {"kustomization.yaml": promote("--format=kustomize").out})
    create(staging, {"kustomization.yaml": overlay + "components: [../tuned]\n"})
    assert list(map(cpu, rendered("kubectl", "kustomize", staging))) == ["800m", "300m"]

    create(staging, {"kustomization.yaml": overlay})
    said = promote("--write", tmp_path / "repo")
    here("apply", "-k", staging)
    assert list(map(cpu, here.list("deployments"))) == ["800m", "300m"]
    assert "Saves 10.00 a month" in said.out
    assert "resources.requests.cpu | 800m | 300m |" in said.out
    assert "- staging/tuned-deployment-web-db.yaml" in said.out
    assert "have these settings" in promote("--write", staging).err


def test_a_release_that_was_tuned_as_a_deployment_gets_values(here, promote, tmp_path):
    chart = shutil.copytree(SERVICES / "jvm/chart", tmp_path / "chart")
    stages = {"prod.yaml": "replicaCount: 0  # for now\n", "dev.yaml": "replicaCount: 1\n"}
    repo = create(tmp_path / "repo", stages)
    deploy = ["helm", "upgrade", "--install", "orders", chart, "-n", here.namespace, "-f"]
    subprocess.run([*deploy, repo / "prod.yaml"], check=True, capture_output=True)
    tuned("orders", "orders")
    before = contents(repo)

    printed = promote("--format=helm").out
    assert "is 200m, and was tried as 800m" in promote("--write", repo, code=2).err
    answer = json.loads(promote("--write", repo, "--json", "--trial=2").out)
    subprocess.run([*deploy, repo / "prod.yaml"], check=True, capture_output=True)

    assert yaml.safe_load(printed) == {"resources": {"requests": {"cpu": "300m"}}}
    assert changed_lines(before, contents(repo)) == {
        "prod.yaml": ["+resources:", "+requests:", "+cpu: 300m"]
    }
    assert (answer["files"], answer["assignments"]) == (["prod.yaml"], TUNED)
    assert answer["pullRequest"].startswith("# Tune tune\n")
    assert cpu(here.get("deployment/orders")) == "300m"


def test_several_results_are_written_together_even_after_one_was_applied(here, promote, tmp_path):
    repo = create(tmp_path / "repo", {"web.yaml": idle("web"), "api.yaml": idle("api")})
    here("apply", "-f", repo)
    tuned()
    tuned("api", experiment_name="api")
    promote("--apply", "--yes")
    assert "no Helm release owns" in promote("--format=helm", code=2).err
    before, warnings = contents(repo), []
    where = {"namespace": None, "context": None, "local": False, "round_": None}
    found = (findings_of(name, **where) for name in ("tune", "api"))
    promotions = [Promotion.of(each, None, None, warnings.append) for each in found]

    written = writing.write(promotions, repo, warnings.append)

    lines = ["-cpu: 800m", "+cpu: 300m"]
    assert changed_lines(before, contents(repo)) == {"web.yaml": lines, "api.yaml": lines}
    assert "Together these save 20.00 a month." in written.pull_request
    assert warnings == []


@pytest.mark.service
def test_tuned_helm_values_are_written_with_no_cluster(promote, tmp_path):
    repo = shutil.copytree(SERVICES / "jvm", tmp_path / "repo")
    create(repo, {"prod.yaml": "resources:\n  requests: {cpu: 800m}  # guessed\n"})
    values = [{"name": "resources.requests.cpu", "value": "{{ values.cpu }}m"}]
    task = {"name": "orders", "helmChart": "example/orders", "helmValues": values}
    tuned(cluster="https://127.0.0.1:6443", patches=[], trial={"setupTasks": [task]})
    before = contents(repo)

    assert "choose with --values" in promote("--write", repo, code=2).err
    promote("--write", repo, "--values", "prod.yaml")

    assert changed_lines(before, contents(repo)) == {
        "prod.yaml": ["-requests: {cpu: 800m}  # guessed", "+requests: {cpu: 300m}  # guessed"]
    }


def test_a_component_matches_no_neighbour_and_says_when_it_may_match_nothing(promote):
    assert names_before_affixes("eu-web-db", ["eu-web", "eu-db"]) == ["eu-web-db", "web-db"]
    tuned("staging-web", cluster="https://127.0.0.1:6443")

    said = promote("--format=kustomize")

    assert yaml.safe_load(said.out)["patches"][0]["target"]["name"] == "staging-web"
    assert "this may patch nothing" in said.err


def test_no_file_is_written_if_the_pull_request_cannot_be(here, tmp_path):
    repo = create(tmp_path / "repo", {"web.yaml": idle("web")})
    here("apply", "-f", repo)
    tuned()
    before = contents(repo)

    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, "promote", "tune", "--write", repo]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)

    assert done.stderr == "error: cannot write to standard output: No space left on device\n"
    assert (done.returncode, contents(repo)) == (1, before)


def test_a_patch_to_a_custom_resource_keeps_the_rest_of_its_lists(here, promote, tmp_path):
    group = f"{here.namespace}.example.com"
    here.apply_cluster_wide(m.definition(group, "Rollout"))
    here("wait", f"crd/rollouts.{group}", "--for=condition=Established")
    rollout = m.workload("Rollout") | {"apiVersion": f"{group}/v1"}
    containers(rollout).insert(0, {"name": "proxy", "image": "envoy"})
    here.apply(rollout)
    env = [{"name": "SIZE", "value": "7"}, {"name": "NEW", "value": "1"}]
    patch = m.container_patch(env=env, resources={"limits": {"cpu": "{{ values.cpu }}m"}})
    patch["targetRef"] = {"apiVersion": f"{group}/v1", "kind": "Rollout", "name": "web"}
    tuned(patches=[patch])
    files = {"kustomization.yaml": "{resources: [web.yaml], components: [tuned]}"}
    create(tmp_path, files | {"web.yaml": rollout})

    said = promote()
    create(tmp_path, {"tuned/kustomization.yaml": said.out})

    (result,) = rendered("kubectl", "kustomize", tmp_path)
    _, expected = pair(rollout, container="web", env=env, resources={"limits": {"cpu": "300m"}})
    assert (result, said.err) == (expected, "")
    containers(rollout).reverse()
    create(tmp_path, {"web.yaml": rollout})
    with pytest.raises(subprocess.CalledProcessError):
        rendered("kubectl", "kustomize", tmp_path)
