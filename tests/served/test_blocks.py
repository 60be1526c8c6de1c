"""Blocks, ours and the integrations', in place of the environment."""

import os
from pathlib import Path

import pytest
from prefect_aws import AwsCredentials
from prefect_kubernetes.credentials import KubernetesClusterConfig, KubernetesCredentials

from kubetrial import InputError, blocks
from kubetrial.blocks.loading import using
from kubetrial.flows import reconcile_models, run_experiment, sweep
from kubetrial.flows.public import prefect_api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.waiting import Stop
from tests.hosting.support import hosting
from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.prefect import Api
from tests.support.proxy import faulty


@pytest.fixture(autouse=True)
def connected(prefect):
    with prefect_api(Stop()):
        yield


def test_a_cluster_comes_from_our_block_or_from_prefect_kubernetes(kube, name, monkeypatch):
    text = kube("config", "view", "--minify", "--flatten", "-o", "json")
    blocks.Cluster(kubeconfig=text).save(name)
    config = KubernetesClusterConfig(config=text, context_name=Kubeconfig.load().context)
    KubernetesCredentials(cluster_config=config).save(name)
    monkeypatch.setenv("KUBECONFIG", os.devnull + ".absent")

    for kind in ("kubetrial-cluster", "kubernetes-credentials"):
        assert sweep(kube.namespace, blocks=[f"{kind}/{name}"]) == []
    with using([f"kubetrial-cluster/{name}"]):
        file = Path(Kubeconfig.load().paths)
    assert not file.exists()
    with pytest.raises(InputError, match="no kubeconfig"):
        sweep(kube.namespace)


@pytest.mark.long
def test_a_store_and_metric_keys_come_from_blocks_and_are_never_shown(prefect, name, tmp_path):
    url = f"sqlite:///{tmp_path}/other.db"
    blocks.Store(url=url).save(name)
    blocks.NewRelic(api_key="open-sesame", account_id=7).save(name)
    found = {"data": {"actor": {"account": {"nrql": {"results": [{"average": 5}]}}}}}
    with faulty(0) as server:
        server.rule = lambda head: (200, found) if "open-sesame" in head else (401, {})
        query = "SELECT average(duration) FROM Transaction"
        metric = {"name": "time", "type": "newrelic", "query": query, "url": server.url}
        source = m.local_experiment(sizes=(1,), name=name, metrics=[metric])
        named = [f"kubetrial-store/{name}", f"kubetrial-new-relic/{name}"]

        run_experiment(source, local=True, confirm=0, blocks=named)

    assert trials(name, KUBETRIAL_STORE=url)[0]["values"] == {"time": 5}
    assert "no such experiment" in kubetrial("trials", name, code=2).stderr
    api = Api(prefect.url)
    assert "open-sesame" not in str(api.flow_run(name)) + api.logs(api.flow_run(name))


def test_sagemaker_is_reached_with_prefect_aws_credentials(sagemaker, name, monkeypatch):
    document = sagemaker.prepare(hosting())
    place = {"endpoint_url": document["spec"].pop("sageMakerEndpoint")}
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    AwsCredentials(**keys, aws_client_parameters=place).save(name)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    names = reconcile_models(
        document,
        "sagemaker",
        namespace=sagemaker.kube.namespace,
        blocks=[f"aws-credentials/{name}"],
    )

    assert list(names) == ["main"]


def test_a_block_that_cannot_be_used_is_named(name):
    blocks.Cluster(kubeconfig="token: {sesame").save(name)
    blocks.Store(url="sqlite:///any.db").save(name)
    problems = {
        "write TYPE/NAME": [name],
        f"no block kubetrial-store/absent; it has .*{name}": ["kubetrial-store/absent"],
        f"kubetrial-cluster/{name}: it holds no kubeconfig": [f"kubetrial-cluster/{name}"],
        "second of its kind": [f"kubetrial-store/{name}"] * 2,
    }
    for problem, named in problems.items():
        with pytest.raises(InputError, match=problem):
            sweep(blocks=named)
