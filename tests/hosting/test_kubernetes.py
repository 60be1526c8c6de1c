"""What is particular to the Kubernetes target, with real pods."""

import base64
import shutil
import subprocess

import pytest

from kubetrial.errors import KubetrialError
from tests.hosting.support import container, hosting, model, split, variant
from tests.support import manifests as m

_FILE_SERVER = """
cat > /tmp/nginx.conf <<END
daemon off; pid /tmp/nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path /tmp/1; proxy_temp_path /tmp/2; fastcgi_temp_path /tmp/3;
  scgi_temp_path /tmp/4; uwsgi_temp_path /tmp/5;
  server {
    listen 8080 ssl; ssl_certificate /data/tls.crt; ssl_certificate_key /data/tls.key;
    location /bucket/ { alias /data/; }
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
    assert kubernetes.census() == kubernetes.expected()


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
    assert kubernetes.census() == kubernetes.expected(variants=2, models=2)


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
    """The options with which pods get files from https://web:80/bucket/, as S3 or as they are."""
    load_images("downloads")
    (tmp_path / "data.txt").write_text("+data")
    shutil.make_archive(tmp_path / "model", "gztar", tmp_path, "data.txt")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=web"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=DNS:web"], cwd=tmp_path, check=True
    )
    files = {
        name: base64.b64encode((tmp_path / name).read_bytes()).decode()
        for name in ("model.tar.gz", "tls.crt", "tls.key")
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
@pytest.mark.timeout(900)
def test_model_data_is_unpacked_from_s3_and_https(kubernetes, downloads):
    def stages(*urls):
        each = [container(str(n), f"c{n}", modelDataUrl=url) for n, url in enumerate(urls)]
        return hosting(models=[model("main", *each)], options=downloads)

    kubernetes.apply(stages("s3://bucket/model.tar.gz", "https://web:80/bucket/model.tar.gz"))
    for url, cause in (("none", "404"), ("tls.crt", "unpack-0-data")):
        with pytest.raises(KubetrialError, match=cause):
            kubernetes.apply(stages(f"https://web:80/bucket/{url}"))

    assert kubernetes.shares() == {"0+data1+data": 1}
