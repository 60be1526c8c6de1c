"""Changes are written where each kind of repository sets them, or refused with a reason."""

import codecs
import shutil
from dataclasses import replace

import pytest
import yaml

from kubetrial.delivery.repository.proposal import propose
from kubetrial.delivery.repository.source import Refusal
from kubetrial.errors import InputError, KubetrialError
from tests.delivery.support import (
    changed_lines,
    containers,
    contents,
    create,
    live,
    pair,
    rendered,
    sized,
)
from tests.support import manifests as m
from tests.support.services import SERVICES, manifests

pytestmark = pytest.mark.service

SMALL = sized("20m", "64Mi")
ENV = [{"name": "HEAP", "value": "1g"}, {"name": "OPTIONS", "value": "-Xmx$(HEAP) -Xss1m"}]
WEB = m.workload(container={"env": ENV, "command": ["serve"]}, replicas=3)
BASE = {"base/kustomization.yaml": "resources: [web.yaml]\n", "base/web.yaml": WEB}
CHART = {
    "web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
    "web/values.yaml": """
        worker:
          resources: {}
        server:
          heap: 512  # MiB
          resources: {}
          extraEnv:
            - name: MODE
              value: fast
        memory: 1Gi
        """,
    "web/templates/all.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: {{ .Release.Name }}
          labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
        spec:
          replicas: 2
          template:
            metadata:
              annotations: {checksum/values: {{ toYaml .Values | sha256sum | quote }}}
            spec:
              containers:
                - name: app
                  args: ["-Xms{{ .Values.server.heap }}m", "-Xmx{{ .Values.server.heap }}m"]
                  env: {{ toJson .Values.server.extraEnv }}
                  resources: {{ toJson .Values.server.resources }}
                - name: cache
                  args: ["--size={{ .Values.memory }}"]
                  resources: {limits: {memory: {{ .Values.memory }}}}
        ---
        apiVersion: v1
        kind: Secret
        metadata: {name: made-up}
        stringData: {password: {{ randAlphaNum 12 | quote }}}
        """,
}


def written(folder, pairs, target="", **options):
    before = contents(folder)
    proposal = propose(pairs, folder / target, **options)
    assert contents(folder) == before
    proposal.write()
    return changed_lines(before, contents(folder))


def built(folder, kind="Deployment", **where):
    return live(rendered("kustomize", "build", folder), kind, **where)


def templated(folder, *values):
    options = (f"--values={folder / file}" for file in values)
    return live(rendered("helm", "template", "shop", folder / "web", *options), "Deployment")


def test_the_five_reference_services_are_written_in_one_go(tmp_path):
    folder = shutil.copytree(SERVICES, tmp_path / "services")
    jvm, go, node, gunicorn, postgres = map(
        manifests, ("jvm", "go", "node", "gunicorn", "postgres")
    )
    orders, invoices = live(jvm, "Deployment"), live(gunicorn, "Deployment")
    flags = ["-Xms96m", "-Xmx96m", "-XX:+UseSerialGC", *containers(orders)[0]["args"][3:]]
    proxy, autoscaler = live(gunicorn, "ConfigMap"), live(gunicorn, "HorizontalPodAutoscaler")
    metrics = yaml.safe_load(yaml.safe_dump(autoscaler["spec"]["metrics"]).replace("60", "80"))
    variables = [{"name": "GOMAXPROCS", "value": "2"}, {"name": "GOGC", "value": "50"}]
    pairs = [
        pair(orders, args=flags, resources=sized("200m", "192Mi")),
        pair(live(go, "Deployment"), {"spec": {"replicas": 2}}, env=variables),
        pair(live(node, "ConfigMap"), {"data": {"NODE_OPTIONS": "--max-old-space-size=96"}}),
        pair(invoices, args=["--workers=3", *containers(invoices)[0]["args"][1:]], resources=SMALL),
        pair(proxy, {"data": {"nginx.conf": proxy["data"]["nginx.conf"].replace("s 4", "s 1")}}),
        pair(autoscaler, {"spec": {"maxReplicas": 3, "metrics": metrics}}),
        pair(live(postgres, "StatefulSet"), resources=sized("0.2", "256Mi")),
    ]

    lines = written(folder, pairs)

    assert "+worker_processes 1;" in lines.pop(
        "gunicorn/production/tuned-configmap-invoices-proxy.yaml"
    )
    assert {name: [line for line in each if line[0] == "+"] for name, each in lines.items()} == {
        "jvm/chart/values.yaml": [
            "+- -Xms96m",
            "+- -Xmx96m",
            "+- -XX:+UseSerialGC",
            "+memory: 192Mi",
            "+memory: 192Mi",
        ],
        "go/app.yaml": [
            "+replicas: 2",
            '+- {name: GOMAXPROCS, value: "2"}',
            '+- {name: GOGC, value: "50"}',
        ],
        "node/app.yaml": ["+NODE_OPTIONS: --max-old-space-size=96"],
        "gunicorn/production/deployment.yaml": [
            '+args: [--workers=3, --preload, "--bind=:8000", "invoices:app"]',
            "+requests: {cpu: 20m, memory: 64Mi}",
            "+limits: {cpu: 500m, memory: 64Mi}",
        ],
        "gunicorn/production/autoscaler.yaml": [
            "+maxReplicas: 3",
            "+target: {type: Utilization, averageUtilization: 80}",
        ],
        "gunicorn/production/kustomization.yaml": [
            "+- path: tuned-configmap-invoices-proxy.yaml",
            "+target:",
            "+kind: ConfigMap",
            "+name: invoices-proxy",
        ],
        "postgres/app.yaml": [
            "+requests: {cpu: 200m, memory: 256Mi}",
            '+limits: {cpu: "1", memory: 256Mi}',
        ],
    }
    assert written(folder, pairs) == {}


def test_an_overlay_gets_a_patch_and_its_base_and_siblings_stay(tmp_path):
    overlays = {
        f"{name}/kustomization.yaml": f"namePrefix: {name}-  # ours\nresources: [../base]\n"
        for name in ("staging", "prod")
    }
    create(tmp_path, BASE | overlays)
    web, prod = built(tmp_path / "staging"), built(tmp_path / "prod")
    options = [{"name": "OPTIONS", "value": "-Xmx$(HEAP) -Xss256k"}]

    lines = written(tmp_path, [pair(web, resources=SMALL, env=options)])

    assert lines.keys() == {"staging/kustomization.yaml", "staging/tuned-deployment-web.yaml"}
    (container,) = containers(built(tmp_path / "staging"))
    assert (container["resources"], container["env"]) == (SMALL, [ENV[0], *options])
    assert built(tmp_path / "prod") == prod
    with pytest.raises(Refusal, match=r"base is a base of .*prod, .*staging; give --write"):
        propose([pair(built(tmp_path / "base"), resources=SMALL)], tmp_path / "base")


def test_an_overlay_is_changed_wherever_it_sets_the_value(tmp_path):
    kustomization = """
        resources: [../base]
        replicas:
          - {name: web, count: 5}
        configMapGenerator:
          - name: settings
            literals: [WORKERS=8]
            envs: [more.env]
            files: [nginx.conf]
        patches:
          - target: {kind: Deployment}
            patch: |-
              - op: replace  # from the last incident
                path: /spec/template/spec/containers/0/resources/requests/cpu
                value: 900m
          - patch: |-
              apiVersion: apps/v1
              kind: Deployment
              metadata: {name: web}
              spec:
                template: {spec: {containers: [{name: web, resources: {limits: {memory: 1Gi}}}]}}
        """
    files = {"more.env": "# Go\nGOMAXPROCS=8\n", "nginx.conf": "worker_processes 8;\n"}
    create(tmp_path, BASE)
    prod = create(tmp_path / "prod", files | {"kustomization.yaml": kustomization})
    data = {"WORKERS": "2", "GOMAXPROCS": "3", "nginx.conf": "worker_processes 1;\n"}
    resources = {"requests": {"cpu": "20m"}, "limits": {"memory": "64Mi"}}
    pairs = [
        pair(built(prod), {"spec": {"replicas": 2}}, resources=resources),
        pair(built(prod, "ConfigMap"), {"data": data}),
    ]

    lines = written(prod, pairs)

    assert lines.pop("more.env") == ["-GOMAXPROCS=8", "+GOMAXPROCS=3"]
    assert lines.pop("nginx.conf") == ["-worker_processes 8;", "+worker_processes 1;"]
    assert lines.keys() == {"kustomization.yaml"}
    expected = kustomization.replace("t: 5", "t: 2").replace("S=8", "S=2").replace("900m", "20m")
    assert (prod / "kustomization.yaml").read_text().split() == expected.replace(
        "1Gi", "64Mi"
    ).split()


def test_of_several_overlays_the_one_like_the_cluster_is_chosen_or_none(tmp_path):
    same = "resources: [../base]\n"
    overlays = {"a": same, "b": same, "big": same + "replicas: [{name: web, count: 9}]\n"}
    create(tmp_path, BASE | {f"{name}/kustomization.yaml": text for name, text in overlays.items()})
    remote = {"resources": ["http://127.0.0.1:1/base.yaml"]}
    create(tmp_path, {"remote/kustomization.yaml": remote})

    with pytest.raises(Refusal, match=r"may come from the overlay .*/a or the overlay .*/b;"):
        propose([pair(built(tmp_path / "a"), resources=SMALL)], tmp_path)
    with pytest.raises(Refusal, match="remote has a remote base"):
        propose([pair(live([m.workload(name="other")], "Deployment"), resources=SMALL)], tmp_path)
    lines = written(tmp_path, [pair(built(tmp_path / "big"), resources=SMALL)])
    assert {name.split("/")[0] for name in lines} == {"big"}


def test_values_go_to_the_file_that_the_release_uses(tmp_path):
    stages = {"prod.yaml": "# Production\nserver:\n  heap: 900\n", "dev.yaml": "server: {heap: 64}"}
    create(tmp_path, CHART | stages)
    web = templated(tmp_path, "prod.yaml")
    change = {"args": ["-Xms48m", "-Xmx48m"], "env": [{"name": "GC", "value": "1"}]}
    pairs = [pair(web, resources=SMALL, **change)]

    def installed(release):
        return replace(release, values={"server": {"heap": 900}})

    assert propose(pairs, tmp_path).names == ["prod.yaml"]
    assert written(tmp_path, pairs, installed=installed).keys() == {"prod.yaml"}
    assert yaml.safe_load((tmp_path / "prod.yaml").read_text())["server"] == {
        "heap": 48,
        "resources": SMALL,
        "extraEnv": [{"name": "MODE", "value": "fast"}, {"name": "GC", "value": "1"}],
    }


def test_what_a_chart_cannot_give_is_refused_and_nothing_at_all_is_written(tmp_path):
    create(tmp_path, CHART | {"other.yaml": m.workload(name="other")})
    web, before = templated(tmp_path), contents(tmp_path)
    fine = pair(live([m.workload(name="other")], "Deployment"), resources=SMALL)

    with pytest.raises(Refusal, match=r"cannot give spec\.replicas of Deployment shop the value 1"):
        propose([fine, pair(web, {"spec": {"replicas": 1}})], tmp_path)
    with pytest.raises(Refusal, match=r"also changes .*containers\[cache\]\.args"):
        propose([pair(web, container="cache", resources={"limits": {"memory": "9Mi"}})], tmp_path)
    assert contents(tmp_path) == before

    create(tmp_path, {"web/values-dev.yaml": "server: {heap: 64}"})
    with pytest.raises(Refusal, match=r"values\.yaml is shared with .*values-dev\.yaml"):
        propose([pair(web, resources=SMALL)], tmp_path)
    chosen = propose([pair(web, resources=SMALL)], tmp_path, values=[tmp_path / "web/values.yaml"])
    assert chosen.names == ["web/values.yaml"]


def test_a_manifest_keeps_its_mark_line_endings_and_mode(tmp_path):
    text = yaml.safe_dump({"kind": "List", "items": [WEB]}).replace("\n", "\r\n")
    (file := tmp_path / "all.yml").write_bytes(codecs.BOM_UTF8 + text.encode())
    file.chmod(0o640)

    written(tmp_path, [pair(live([WEB], "Deployment"), {"spec": {"replicas": 2}})])

    assert (
        file.read_bytes() == codecs.BOM_UTF8 + text.replace("replicas: 3", "replicas: 2").encode()
    )
    assert file.stat().st_mode & 0o777 == 0o640


def test_files_that_have_moved_on_are_not_overwritten(tmp_path):
    create(tmp_path, {"web.yaml": WEB})
    older = pair(live([WEB], "Deployment"), image="old:1", command=["serve", "--old"])[1]

    assert "containers[web].image" in " ".join(
        propose([pair(older, resources=SMALL)], tmp_path).warnings
    )
    with pytest.raises(Refusal, match=r"command is no longer what the cluster has"):
        propose([pair(older, command=["serve", "--old", "--small"])], tmp_path)
    injected = pair(older, container="mesh", image="mesh:1")[1]
    with pytest.raises(Refusal, match=r"it has no .*containers\[mesh\]"):
        propose([pair(injected, container="mesh", resources=SMALL)], tmp_path)


def test_a_failed_write_leaves_every_file_as_it_was(tmp_path):
    objects = {name: m.workload(name=name) for name in ("first", "second")}
    create(tmp_path, {"a/first.yaml": objects["first"], "b/second.yaml": objects["second"]})
    pairs = [pair(live([obj], "Deployment"), resources=SMALL) for obj in objects.values()]
    proposal, before = propose(pairs, tmp_path), contents(tmp_path)
    first, second = proposal.files

    unwritable = replace(second, path=tmp_path / "absent/second.yaml", before=None)
    with pytest.raises(KubetrialError, match="nothing was written"):
        replace(proposal, files=[first, unwritable]).write()
    assert contents(tmp_path) == before
    second.path.write_text("# edited meanwhile")
    with pytest.raises(KubetrialError, match="has changed meanwhile"):
        proposal.write()
    assert first.path.read_bytes() == first.before


def test_bad_input_is_named(tmp_path):
    create(tmp_path, {"web.yaml": "name: web\nkind: [", "list.yaml": "- 1"})
    pairs = [pair(live([WEB], "Deployment"), resources=SMALL)]
    for folder, options, message in [
        (tmp_path, {}, r"renders Deployment shop/web\n.*web\.yaml:\d: not valid YAML"),
        (tmp_path / "absent", {}, "is not a folder"),
        (tmp_path, {"values": [tmp_path / "absent.yaml"]}, "there is no file"),
        (tmp_path, {"values": [tmp_path / "list.yaml"]}, "is not one mapping"),
        (tmp_path, {"chart": tmp_path}, r"has no Chart\.yaml"),
    ]:
        with pytest.raises(InputError, match=message):
            propose(pairs, folder, **options)
