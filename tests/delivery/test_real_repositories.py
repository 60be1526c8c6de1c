"""Charts, Flux variables, links and permissions as real repositories have them."""

import os
import stat

import pytest
import yaml

from kubetrial.delivery.repository.proposal import propose
from kubetrial.delivery.repository.source import Refusal
from tests.delivery.support import containers, contents, create, live, pair, rendered, sized
from tests.delivery.test_proposals import BASE, SMALL, WEB, built, templated, written
from tests.support import manifests as m

pytestmark = pytest.mark.service


def chart(env, values):
    template = f"""
        apiVersion: apps/v1
        kind: Deployment
        metadata: {{name: shop, labels: {{app.kubernetes.io/instance: shop}}}}
        spec:
          template:
            spec:
              containers:
              - name: web
                env:
                {{{{- range .Values.env }}}}
                - {{{{ toJson . }}}}
                {{{{- end }}}}
                - {env}
                resources: {{{{ toJson .Values.resources }}}}
        """
    return {
        "web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
        "web/values.yaml": values,
        "web/templates/app.yaml": template,
    }


def test_a_variables_place_matters_only_to_those_that_refer_to_it(tmp_path):
    values = {"env": [{"name": "HOST", "value": "shop"}], "resources": {}}
    create(tmp_path, chart('{name: URL, value: "http://$(HOST)$(PATH)"}', values))
    added = [{"name": "GOMAXPROCS", "value": "1"}, {"name": "PEER", "value": "$(HOST):81"}]

    written(tmp_path, [pair(templated(tmp_path), env=added)])

    names = [variable["name"] for variable in containers(templated(tmp_path))[0]["env"]]
    assert sorted(names) == ["GOMAXPROCS", "HOST", "PEER", "URL"]
    link = [{"name": "URL"}, {"name": "LINK", "value": "$(URL)/a"}]
    with pytest.raises(Refusal, match=r"also changes .*env\[LINK\]\.\$\(URL\)\.\(order\)"):
        propose([pair(templated(tmp_path), env=link)], tmp_path)


def test_a_setting_that_the_chart_works_out_follows_the_value_that_it_comes_from(tmp_path):
    computed = '{{ div (mul (trimSuffix "Mi" .Values.resources.limits.memory) 90) 100 }}MiB'
    values = {"env": [], "resources": sized("50m", "256Mi")}
    create(tmp_path, chart(f"{{name: GOMEMLIMIT, value: {computed}}}", values))
    web, small = templated(tmp_path), sized("50m", "16Mi")

    env = [{"name": "GOMEMLIMIT", "value": "10MiB"}]
    with pytest.raises(Refusal, match=r"cannot give .*GOMEMLIMIT.* the value 10MiB"):
        propose([pair(web, env=env, resources=small)], tmp_path)
    written(tmp_path, [pair(web, env=[{"name": "GOMEMLIMIT", "value": "14MiB"}], resources=small)])

    assert yaml.safe_load((tmp_path / "web/values.yaml").read_text())["resources"] == small


def flux(tmp_path):
    """Returns the live object, for files in which Flux fills in the variables."""
    size = {"cpu": "${SHOP_CPU}", "memory": "${SHOP_MEMORY:=256Mi}"}
    container = {"resources": {"requests": size, "limits": dict(size)}}
    container["args"] = ["--stage=${STAGE}", "-Xmx${HEAP}m", "--threads=8"]
    files = {"kustomization.yaml": "resources: [web.yaml]\n"}
    create(tmp_path, files | {"web.yaml": m.workload(container=container)})
    text = yaml.safe_dump(rendered("kustomize", "build", tmp_path))
    filled = {"SHOP_CPU": "100m", "SHOP_MEMORY:=256Mi": "256Mi", "STAGE": "prod", "HEAP": "200"}
    for name, value in filled.items():
        text = text.replace(f"${{{name}}}", value)
    return live(yaml.safe_load(text), "Deployment")


def test_variables_that_are_filled_in_after_the_build_are_named_with_their_new_values(tmp_path):
    web, size = flux(tmp_path), {"cpu": "20m", "memory": "64Mi"}
    args = ["--stage=prod", "-Xmx48m", "--threads=8"]

    with pytest.raises(Refusal) as refusal:
        propose([pair(web, args=args, resources={"requests": size, "limits": size})], tmp_path)

    assert "HEAP=48, SHOP_CPU=20m, SHOP_MEMORY=64Mi" in str(refusal.value)
    assert "STAGE" not in str(refusal.value)


def test_a_variable_that_also_sets_what_stays_is_not_given_a_new_value(tmp_path):
    web = flux(tmp_path)

    with pytest.raises(Refusal, match=r"SHOP_CPU would have to be 100m for .*limits\.cpu and 20m"):
        propose([pair(web, resources={"requests": {"cpu": "20m"}})], tmp_path)
    with pytest.raises(Refusal, match=r"args to .*--threads=2"):
        propose([pair(web, args=["--stage=prod", "-Xmx200m", "--threads=2"])], tmp_path)


@pytest.mark.parametrize("ending", ["\r", "\r\r\n"])
def test_a_manifest_keeps_unusual_line_ends(tmp_path, ending):
    text = yaml.safe_dump(WEB).replace("\n", ending)
    (file := tmp_path / "web.yaml").write_bytes(text.encode())

    written(tmp_path, [pair(live([WEB], "Deployment"), {"spec": {"replicas": 2}})])

    assert file.read_bytes() == text.replace("replicas: 3", "replicas: 2").encode()


def test_a_linked_kustomization_stays_a_link_unless_others_share_it(tmp_path):
    create(tmp_path, BASE | {"prod/real.yaml": "resources: [../base]\n"})
    (link := tmp_path / "prod/kustomization.yaml").symlink_to("real.yaml")

    written(tmp_path, [pair(built(tmp_path / "prod"), resources=SMALL)])

    assert link.is_symlink()
    assert containers(built(tmp_path / "prod"))[0]["resources"] == SMALL

    create(tmp_path, {"common.yaml": "resources: [../base]\n"})
    for stage in ("a", "b"):
        (tmp_path / stage).mkdir()
        (tmp_path / stage / "kustomization.yaml").symlink_to("../common.yaml")
    with pytest.raises(Refusal, match=r"is a link to .*common\.yaml"):
        propose([pair(live([WEB], "Deployment"), resources=SMALL)], tmp_path / "a")


def test_a_read_only_file_is_refused_and_any_other_keeps_its_owner(tmp_path):
    file = create(tmp_path, {"web.yaml": WEB}) / "web.yaml"
    pairs, before = [pair(live([WEB], "Deployment"), resources=SMALL)], contents(tmp_path)
    owner = (12345, 54321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    file.chmod(0o444)

    with pytest.raises(Refusal, match=r"web\.yaml is read-only"):
        propose(pairs, tmp_path).write()
    assert contents(tmp_path) == before

    file.chmod(0o664)
    assert written(tmp_path, pairs)
    status = file.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o664)
