"""A result's life on a real cluster: refused when stale, guarded, followed and taken back."""

import json
import signal
from datetime import timedelta

import pytest
import yaml

from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.spec.objects import Ref
from kubetrial.workloads.discovery import Workload, config_maps_of
from kubetrial.workloads.observation import observe
from kubetrial.workloads.scan.options import HistoryOptions
from tests.delivery.support import containers, contents, create
from tests.support import light
from tests.support import manifests as m
from tests.support import results as r
from tests.support.command import background, kubetrial
from tests.support.history import Container, prometheus_with
from tests.support.kube import eventually
from tests.support.prefect import Api

SIZE = {"memory": "{{ values.memory }}Mi"}
GAP = "Uploads were not part of the load."


def deployed(kube, folder, *, needs=1, kind="Deployment", **spec):
    """An overlay that is deployed, whose pod has 128Mi and needs that many MiB to start."""
    web, _ = light.app(cpu="200m", mib=needs)
    containers(web)[0]["resources"]["requests"] = {"cpu": "5m", "memory": "128Mi"}
    web |= {"kind": kind, "spec": web["spec"] | spec}
    base = {"base/kustomization.yaml": "resources: [web.yaml]\n", "base/web.yaml": web}
    create(folder, base | {"prod/kustomization.yaml": "resources: [../base]  # ours"})
    kube("apply", "-k", folder / "prod")
    kube("rollout", "status", f"{kind}/web", "--timeout=120s")
    return folder


def proven(kube, memory, kind="Deployment", patches=()):
    """Stores the experiment `tune`, which has proven that much memory for today's workload."""
    live = kube.get(f"{kind}/web")
    with connected(Kubeconfig.load()) as api:
        read = config_maps_of(api, kube.namespace, live["spec"]["template"]["spec"])
    scope = {
        "workload": {"apiVersion": "apps/v1", "kind": kind, "name": "web"},
        "digest": Workload(live, config_maps=read).digest,
        "conditions": ["It was tried under 20 requests a second."],
        "evidence": ["The live pods had used 3 MiB."],
        "gaps": [GAP],
    }
    parameters = [
        {"name": "cpu", "min": 800, "max": 800, "baseline": 800},
        {"name": "memory", "min": 8, "max": 128, "baseline": 128, "role": "other"},
    ]
    patch = m.container_patch(kind, resources={"requests": SIZE, "limits": SIZE})
    spec = {"parameters": parameters, "patches": [patch, *patches], "scope": scope, "budget": 2}
    experiment = r.sizing(**spec)
    metadata = experiment.metadata.model_copy(update={"namespace": kube.namespace})
    experiment = experiment.model_copy(update={"metadata": metadata})
    today, small = ({"cpu": 800, "memory": size} for size in (128, memory))
    trials = [r.measured(experiment, 1, today, "baseline"), r.measured(experiment, 2, small)]
    r.store(experiment, trials, conclude=True, cluster=Kubeconfig.load().server)


def memory_of(kube, kind="Deployment"):
    return containers(kube.get(f"{kind}/web"))[0]["resources"]["limits"]["memory"]


def savings(call):
    return json.loads(call("list", "--json").out)[0]["savings"]


def test_a_result_for_another_image_or_other_settings_is_refused(kube, call, tmp_path):
    repo = deployed(kube, tmp_path / "repo", replicas=0)
    replicas = {"targetRef": {"kind": "Deployment", "name": "web"}}
    replicas["patch"] = "spec: {replicas: {{ 0 if values.memory == 128 else 1 }}}"
    proven(kube, 52, patches=[replicas])
    file = repo / "base/web.yaml"
    tried, before = file.read_text(), contents(repo)

    file.write_text(tried.replace("128Mi", "1Gi"))
    assert "to 1Gi, but the result" in call("promote", "tune", "--write", repo, code=2).err
    file.write_text(tried.replace("busybox:1.36", "busybox:2"))
    assert "the image busybox:2" in call("promote", "tune", "--write", repo, code=2).err
    kube("apply", "-k", repo / "prod")
    for way in (["--write", repo], ["--apply", "--yes"], ["--json"], []):
        assert "is out of date" in call("promote", "tune", "--trial=2", *way, code=2).err
    file.write_text(tried)
    kube("apply", "-k", repo / "prod")
    kube("patch", "deployment/web", "-p", '{"spec": {"paused": true, "replicas": 3}}')
    assert "is 3, and was tried as 0" in call("promote", "tune", "--write", repo, code=2).err

    assert (contents(repo), memory_of(kube)) == (before, "128Mi")


def test_the_pull_request_opens_with_the_proof_and_its_scope(kube, call, tmp_path):
    repo = deployed(kube, tmp_path / "repo", replicas=0)
    proven(kube, 52)

    text = call("promote", "tune", "--write", repo).out
    unproven = call("promote", "tune", "--write", repo, "--trial=1").out

    parts = ["Proven gain", "| 128Mi | 52Mi |", "20 requests a second", "had used 3 MiB", GAP]
    places = [text.index(part) for part in (*parts, "Rendered after the edit")]
    assert places == sorted(places)
    assert "Proven" not in unproven
    assert "may be luck" in unproven


def test_verify_reports_a_change_that_is_killed_for_memory_and_revert_restores_the_files(
    kube, prefect, call, tmp_path
):
    repo = deployed(kube, tmp_path / "repo", needs=40)
    proven(kube, 24)
    original = contents(repo)

    call("promote", "tune", "--write", repo)
    (waiting,) = json.loads(call("verify", "--json").out)
    kube("apply", "-k", repo / "prod")
    eventually(lambda: "OOMKilled" in json.dumps(kube.list("pods")), every=0.5)
    version = kube.get("deployment/web")["metadata"]["generation"]
    said = call("verify", "tune", code=1)

    assert (waiting["state"], waiting["deployed"]) == ("not deployed", False)
    assert "ran out of memory (limit 24Mi)" in said.out
    assert "--revert --write" in said.err
    assert kube.get("deployment/web")["metadata"]["generation"] == version
    api = Api(prefect.url)
    named = {"name": {"any_": ["verify"]}}
    last = api.post("/flow_runs/filter", flows=named, sort="START_TIME_DESC")[0]
    assert (last["state_type"], "out of memory" in last["state"]["message"]) == ("FAILED", True)
    wanted = {"resource": {"id": [f"kubetrial.change.{kube.namespace}.tune"]}}
    (event,) = eventually(lambda: api.post("/events/filter", filter=wanted)["events"], every=0.5)
    assert event["event"] == "kubetrial.change.regressed"
    assert "out of memory" in savings(call)["tuneAgain"]
    assert "has regressed" in call("promote", "tune", "--write", repo, code=2).err

    text = call("promote", "tune", "--revert", "--write", repo).out
    kube("apply", "-k", repo / "prod")

    assert contents(repo) == original
    assert "ran out of memory" in text
    assert "| 24Mi | 128Mi |" in text
    assert "no longer has these settings" in call("verify", "tune").out
    assert savings(call)["deployed"] is None


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_sound_change_is_applied_held_outdated_and_reverted(kube, call, tmp_path):
    from kubetrial.flows import verify_changes

    repo = deployed(kube, tmp_path / "repo")
    proven(kube, 64)
    original, saving = contents(repo), 0.25

    assert "guarding the pods" in call("promote", "tune", "--apply", "--yes", "--for=3s").err
    call("promote", "tune", "--write", repo)
    assert savings(call).items() >= {"proven": saving, "deployed": saving, "held": None}.items()
    eventually(lambda: len(kube.list("pods")) == 1, every=0.5)
    assert [found.state for found in verify_changes()] == ["watching"]
    (held,) = json.loads(call("verify", "tune", "--hours=0", "--json").out)
    assert held["state"] == "held"
    assert all(held["usage"][when][0]["peakMemoryMib"] < 20 for when in ("before", "now"))
    assert savings(call)["held"] == saving

    kube("set", "image", "deployment/web", "web=docker.io/library/busybox:1.36")
    assert "Outdated" in call("verify", "tune").out
    assert "Tune tune again" in call("list").err
    call("promote", "tune", "--revert", "--apply", "--yes")
    call("promote", "tune", "--revert", "--write", repo)

    assert (memory_of(kube), contents(repo)) == ("128Mi", original)
    assert containers(kube.get("deployment/web"))[0]["image"].startswith("docker.io")


@pytest.mark.parametrize(
    "kind", ["Deployment", pytest.param("StatefulSet", marks=pytest.mark.long)]
)
def test_an_applied_change_that_runs_out_of_memory_is_put_back(kube, call, tmp_path, kind):
    deployed(kube, tmp_path / "repo", needs=40, kind=kind)
    proven(kube, 24, kind)
    before = kube.get(f"{kind}/web")["spec"], kube.owners(f"{kind}/web")

    said = call("promote", "tune", "--apply", "--yes", code=1)

    assert "so the old values were put back" in said.err
    assert "memory" in said.err.splitlines()[-1]
    assert (kube.get(f"{kind}/web")["spec"], kube.owners(f"{kind}/web")) == before
    assert kube.get(f"{kind}/web")["status"]["readyReplicas"] == 1
    assert savings(call)["state"] == "regressed"


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_apply_that_is_cut_short_is_put_back(kube, call, tmp_path, ending):
    deployed(kube, tmp_path / "repo")
    proven(kube, 64)

    with background("promote", "tune", "--apply", "--yes", "--for=10m") as applying:
        eventually(lambda: "guarding" in applying.output, 180)
        assert "Nothing was left" in call("sweep", "-n", kube.namespace).out
        assert memory_of(kube) == "64Mi"
        applying.signal(ending)
        applying.finish(130, -signal.SIGKILL)
    swept = call("sweep", "-n", kube.namespace).out

    assert memory_of(kube) == "128Mi"
    assert ("restored" in swept) == (ending == signal.SIGKILL)


def test_a_revert_keeps_what_was_edited_since(kube, call, tmp_path):
    web = m.workload(replicas=0, container={"resources": {"limits": {"memory": "0.125Gi"}}})
    file = create(tmp_path / "repo", {"web.yaml": web}) / "web.yaml"
    kube("apply", "-f", file)
    proven(kube, 52)
    original = file.read_text()
    assert "nothing to revert" in call("promote", "tune", "--revert", "--write", ".", code=2).err

    call("promote", "tune", "--write", file.parent)
    call("promote", "tune", "--trial=1", "--json")  # a look at another trial replaces nothing
    written = file.read_text()
    file.write_text(written.replace("busybox:1.36", "busybox:2"))
    call("promote", "tune", "--revert", "--write", file.parent)
    assert file.read_text() == original.replace("busybox:1.36", "busybox:2")

    file.write_text(written.replace("52Mi", "52Mi  # tuned"))
    call("promote", "tune", "--revert", "--write", file.parent)
    resources = containers(yaml.safe_load(file.read_text()))[0]["resources"]
    assert (resources["limits"], resources.get("requests") or None) == ({"memory": "128Mi"}, None)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_generated_config_map_is_followed_under_its_new_name(kube, call, tmp_path):
    web, _ = light.app(cpu="20m")
    containers(web)[0]["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    generator = [{"name": "settings", "literals": ["CACHE=128"]}]
    kustomization = {"resources": ["web.yaml"], "configMapGenerator": generator}
    repo = create(tmp_path / "repo", {"kustomization.yaml": kustomization, "web.yaml": web})
    kube("apply", "-k", repo)
    (source,) = containers(kube.get("deployment/web"))[0]["envFrom"]
    target = Ref("v1", "ConfigMap", "", source["configMapRef"]["name"])
    patch = {"targetRef": target.to_object(), "patch": "data: {CACHE: '{{ values.memory }}'}"}
    proven(kube, 64, patches=[patch])

    call("promote", "tune", "--write", repo)
    kube("apply", "-k", repo)

    (found,) = json.loads(call("verify", "--json").out)
    assert (found["state"], found["deployed"]) == ("watching", True)


@pytest.mark.long
def test_history_from_before_a_change_is_not_held_against_it(kube):
    kube.apply(m.workload())
    (pod,) = kube.list("pods")
    old = Container(kube.namespace, "web-7c8b9d5d4f-zzzzz", 0.1, 900, hours_ago=(5, 3))
    new = Container(kube.namespace, pod["metadata"]["name"], 0.1, 30, hours_ago=(3, 0))

    with prometheus_with([old, new]) as url, connected(Kubeconfig.load()) as api:
        web, history = kube.get("deployment/web"), HistoryOptions(prometheus=url)
        seen = [
            observe(api, web, history, since=api.clock() - timedelta(hours=hours))
            for hours in (6, 2.5, 0.1)
        ]

    assert [each.containers["web"].peak_memory_mib for each in seen[:2]] == [900, 30]
    assert seen[2].source == "sample"


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_real_check_gives_verify_its_prediction(kube, call, tmp_path):
    repo = deployed(kube, tmp_path / "repo")
    kube.apply(m.service())
    script = "for i in $(seq 20); do wget -qO- http://web/; sleep 0.1; done"
    load = ("--job", light.load_file(tmp_path, script=script), "--confirm=2", "--lower-limits")
    load += ("--parallel=1",)
    kubetrial("check", "deploy/web", "-n", kube.namespace, "--set=memory=64Mi", *load)

    call("promote", "web-check", "--write", repo)
    kube("apply", "-k", repo / "prod")
    kube.await_new_pod("web")
    (found,) = json.loads(call("verify", "--hours=0", "--json").out)

    assert (found["state"], found["monthlySaving"]) == ("held", pytest.approx(3 / 16))
    assert 0 < found["usage"]["predicted"][0]["peakMemoryMib"] < 20
