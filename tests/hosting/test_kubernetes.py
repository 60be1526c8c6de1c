"""What is particular to the Kubernetes target, with real pods."""

import base64
import shutil
import subprocess

import pytest

from kubetrial.errors import KubetrialError
from tests.hosting.support import container, hosting, model, source, split, variant
from tests.support import manifests as m
from tests.support.kube import eventually

_FILE_SERVER = """
cat > /tmp/nginx.conf <<END
daemon off; pid /tmp/nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path /tmp/1; proxy_temp_path /tmp/2; fastcgi_temp_path /tmp/3;
  scgi_temp_path /tmp/4; uwsgi_temp_path /tmp/5;
  server {
    listen 8080 ssl; ssl_certificate /data/tls.crt; ssl_certificate_key /data/tls.key;
    location /public/ { alias /data/; }
    location /bucket/ {
      if (\\$http_authorization !~ ^AWS4) { return 403; }
      alias /data/;
    }
    location = /bucket {
      return 200 '<ListBucketResult><Contents><Key>data.txt</Key><Size>5</Size>
        <LastModified>2024-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>';
    }
  }
}
END
exec nginx -e stderr -c /tmp/nginx.conf
"""


def test_a_pipeline_chains_its_containers_in_order_and_a_variant_can_be_asked_for(kubernetes):
    stages = [container("1", "one"), container("2", "two"), container("$(HOME)", "three")]
    kubernetes.apply(
        hosting(
            models=[model("main", container("v1")), model("pipeline", *stages)],
            productionVariants=[variant("main"), variant("Shadow", "pipeline", weight=0)],
        )
    )

    def ask(name, body):
        options = f"-S --header 'X-Amzn-SageMaker-Target-Variant: {name}'"
        return kubernetes.shell(f"{kubernetes.post(body, options)} 2>&1; true")

    reply = ask("Shadow", "in")
    assert reply.endswith("in12$(HOME)")
    assert "urlencoded+++" in reply
    assert "X-Amzn-Invoked-Production-Variant: Shadow" in reply
    assert " 422 " in ask("Shadow", "refuse1")
    assert " 400 " in ask("other", "in")
    assert kubernetes.shares() == {"v1": 1}


@pytest.mark.long
@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (
            hosting(options={"instanceTypes": {"ml.m5.large": {"requests": {"cpu": 9999}}}}),
            "fits on no node",
        ),
        (hosting(models=[model("main", container("v2", image="localhost:1/a:1"))]), "ImagePull"),
        (hosting("silent", options={"startupTimeout": 20}), "NotReady"),
        (hosting(options={"images": {"proxy": "localhost:1/nginx:1"}}), "ImagePull"),
    ],
    ids=["too large", "no image", "no ping", "no router image"],
)
def test_whatever_keeps_a_version_from_serving_the_old_one_stays(kubernetes, document, cause):
    kubernetes.apply(hosting("v1"))
    fleet = kubernetes.fleet()

    with kubernetes.under_load() as replies, pytest.raises(KubetrialError, match=cause):
        kubernetes.apply(document)

    assert set(replies) == {"v1"}
    assert kubernetes.fleet() == fleet
    eventually(lambda: kubernetes.census() == kubernetes.expected())  # failed pods must stop


@pytest.mark.long
def test_a_variant_shrinks_only_once_its_traffic_has_moved(kubernetes):
    kubernetes.apply(hosting(count=2))
    fleet, variants = kubernetes.fleet(), [variant("main"), variant("next", weight=9)]

    def shift_to(answer):
        models = [model("main", container("v1")), model("next", container(answer))]
        kubernetes.apply(hosting(productionVariants=variants, models=models))

    with kubernetes.under_load() as replies:
        with pytest.raises(KubetrialError, match=kubernetes.cause):
            shift_to("broken")
        assert kubernetes.fleet() == fleet
        shift_to("v2")

    assert set(replies) == {"v1", "v2"}
    eventually(lambda: kubernetes.census() == kubernetes.expected(variants=2, models=2))


@pytest.mark.long
def test_edits_by_hand_are_undone(kubernetes):
    kube = kubernetes.kube
    kubernetes.apply(split(1, 0))
    kube("set", "env", "deployments", "-l", "kubetrial.dev/variant=A", "ANSWER=broken")
    kube("patch", "service/shop", "-p", '{"spec": {"selector": {"a": "b"}}}')
    kube("scale", "deployments", "-l", "kubetrial.dev/owner,!kubetrial.dev/variant", "--replicas=0")

    kubernetes.schedule()

    assert kubernetes.shares() == {"v1": 1}
    with kubernetes.without_writes():
        kubernetes.schedule()


@pytest.fixture
def downloads(kube, load_images, tmp_path):
    """Options with which pods get files from https://web:80, whose `bucket` needs a signature."""
    load_images("downloads")
    (tmp_path / "data.txt").write_text("+data")
    shutil.make_archive(tmp_path / "model", "gztar", tmp_path, "data.txt")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=web"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=DNS:web"], cwd=tmp_path, check=True
    )
    files = {
        name: base64.b64encode((tmp_path / name).read_bytes()).decode()
        for name in ("data.txt", "model.tar.gz", "tls.crt", "tls.key")
    }
    settings = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "https://web:80",
        "AWS_CA_BUNDLE": "/credentials/ca",
        "CURL_CA_BUNDLE": "/credentials/ca",
    }
    server = m.workload(
        container={
            "image": "nginx:1.27",
            "command": ["sh", "-c", _FILE_SERVER],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }
    )
    volume = {"name": "data", "secret": {"secretName": "data"}}
    server["spec"]["template"]["spec"]["volumes"] = [volume]
    access = m.core("Secret", "access", data={"ca": files["tls.crt"]}, stringData=settings)
    kube.apply(m.core("Secret", "data", data=files), access, server, m.service())
    return {"downloadSecret": "access"}


@pytest.mark.long
def test_model_data_is_fetched_in_every_form(kubernetes, downloads):
    def stages(*fields):
        each = [container(str(n), f"c{n}", **given) for n, given in enumerate(fields)]
        return hosting(models=[model("main", *each)], options=downloads)

    kubernetes.apply(
        stages(
            {"modelDataUrl": "s3://bucket/model.tar.gz"},
            {"modelDataUrl": "https://web:80/public/model.tar.gz"},
            source("s3://bucket/"),
            # The Secret's AWS_ENDPOINT_URL sends this, too, to the server in the cluster.
            source("https://bucket.s3.us-east-1.amazonaws.com/data.txt", "S3Object"),
        )
    )
    for name, cause in (("none", "404"), ("tls.crt", "unpack-0-data")):
        with pytest.raises(KubetrialError, match=cause):
            kubernetes.apply(stages({"modelDataUrl": f"https://web:80/public/{name}"}))

    assert kubernetes.shares() == {"0+data1+data2+data3+data": 1}


@pytest.mark.long
def test_pods_pass_restricted_pod_security_and_a_quota_and_take_openshifts_user(
    kubernetes, downloads
):
    kube, namespace = kubernetes.kube, f"namespace/{kubernetes.kube.namespace}"
    kubernetes.client()  # which would not pass
    kube("label", namespace, "pod-security.kubernetes.io/enforce=restricted")
    hard = {"requests.cpu": 1, "requests.memory": "4Gi"}
    kube.apply(m.core("ResourceQuota", "requests", spec={"hard": hard}))
    eventually(lambda: kube.get("quota/requests").get("status"))
    stages = container("1", "one", modelDataUrl="s3://bucket/model.tar.gz"), container("2", "two")

    kubernetes.apply(hosting(models=[model("main", *stages)], options=downloads))
    assert kubernetes.shares() == {"1+data2": 1}

    kube("annotate", namespace, "openshift.io/sa.scc.uid-range=1000680000/10000")
    kubernetes.schedule()
    assert kubernetes.shares() == {"1+data2": 1}
    pods = [pod["spec"] for pod in kube.list("pods", "-l", "kubetrial.dev/owner")]
    containers = [c for pod in pods for c in pod["containers"] + pod.get("initContainers", [])]
    assert {c["securityContext"]["runAsUser"] for c in containers} == {1000680000}
