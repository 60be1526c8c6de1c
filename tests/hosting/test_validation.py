"""What is wrong with a file is said before anything changes, with its line."""

import copy
import json
from collections import Counter
from itertools import product
from random import Random

import pytest
import yaml

from kubetrial.errors import InputError
from kubetrial.files import read_hosting
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.kubernetes.manifests import Manifests
from tests.hosting.support import container, hosting, judged, model, split, variant

ONE = container("v1")


def with_model(*containers, **fields):
    return hosting(models=[model("main", *containers, **fields)])


def with_variant(**fields):
    return hosting(productionVariants=[variant("main") | fields])


INVALID = {
    "every model needs a `name`": hosting(models=[model("main", ONE), model("", ONE)]),
    "two `models` have the name `main`": hosting(models=[model("main", ONE)] * 2),
    "there are no `models`": hosting(models=[]),
    "there are no `containers`": with_model(),
    "`containerHostname` is missing": with_model({"image": "a"}),
    "have the containerHostname `main`": with_model(ONE, ONE),
    "primary container `other` is unknown": with_model(ONE, primaryContainer="other"),
    "has 16 items; keep it to 15": with_model(*(container("v1", f"c{n}") for n in range(16))),
    "`executionRoleArn` cannot be": with_model(ONE, executionRoleArn="short"),
    "`image` is missing": with_model({"containerHostname": "main"}),
    "an s3:// or https:// URL": with_model(ONE | {"modelDataUrl": "file:///etc/passwd"}),
    "a variable needs a `name`": with_model(ONE | {"environment": [{"name": "1a"}]}),
    "there are no `subnets`": with_model(ONE, vpcConfig={"securityGroupIds": ["sg-1"]}),
    "the model `mian` is not defined.*`main`": with_variant(modelName="mian"),
    "`modelName` is missing": with_variant(modelName=""),
    "`variantName` cannot be 'a.b'": with_variant(variantName="a.b"),
    "`initialInstanceCount` to 1 or more": with_variant(initialInstanceCount=0),
    "make the weight from 0": with_variant(initialVariantWeight=-1),
    "from 0 to 1e38": with_variant(initialVariantWeight=1e308),
    "every weight is 0": split(0, 0),
    "have the variantName `main`": hosting(productionVariants=[variant("main")] * 2),
    "keep it to 10": hosting(productionVariants=[variant(f"v{n}", "main") for n in range(11)]),
    "`endpointName` cannot be.*up to 63": hosting(endpointName="e" * 64),
    "`name` cannot be 'Shop'": hosting(name="Shop"),
    "`region` is missing": hosting(region=""),
    "`region` must be text, not a mapping": hosting(region={"REGION": None}),
    "not starting with aws: or kubetrial": hosting(tags=[{"key": "kubetrial.dev/owner"}]),
    "startupTimeout": hosting(options={"startupTimeout": 0}),
    "no such version": hosting() | {"apiVersion": "sagemaker.aws.amazon.com/v2"},
}


@pytest.mark.parametrize("error", INVALID)
def test_each_rule_names_its_cause(error):
    with pytest.raises(InputError, match=error) as raised:
        read_hosting(INVALID[error])
    assert len(str(raised.value).splitlines()) == 1


def test_every_error_is_listed_with_its_line(tmp_path):
    text = yaml.safe_dump(with_variant(modelName="gone", instanceType="huge"))
    (file := tmp_path / "shop.yaml").write_text(text)

    with pytest.raises(InputError) as raised:
        read_hosting(file)

    lines = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith(("gone", "huge"))]
    places = [error.partition(": ")[0] for error in str(raised.value).splitlines()]
    assert places == [f"{file}:{line}" for line in lines]


def test_what_kubectl_exports_is_the_same_deployment():
    exported = hosting() | {"status": {"endpointStatus": "InService"}}
    exported["metadata"] |= {"uid": "1", "generation": 3, "resourceVersion": "7"}

    assert read_hosting(exported).deployment == read_hosting(hosting()).deployment


def test_a_pipeline_ignores_its_primary_container_and_says_so():
    pipeline = with_model(ONE, container("v2", "next"), primaryContainer="unknown")

    assert "run as a pipeline" in judged(pipeline, "sagemaker")


def test_a_placeholder_stops_only_a_target_that_needs_its_value():
    role = with_model(ONE, executionRoleArn="{ROLE_ARN}")
    data = with_model(ONE | {"modelDataUrl": "s3://{DATA_BUCKET}/model.tar.gz"})

    assert "{ROLE_ARN} is a placeholder" in judged(role, "kubernetes")
    assert not judged(hosting("{NOT_A_PLACEHOLDER}"), "sagemaker")
    for document, target in ((role, "sagemaker"), (data, "kubernetes")):
        with pytest.raises(InputError, match="is a placeholder"):
            judged(document, target)


UNSUPPORTED = {
    "MultiModel": with_model(ONE | {"mode": "MultiModel", "modelDataUrl": "s3://models/"}),
    "modelPackageName": with_model(ONE | {"modelPackageName": "package"}),
    "enableNetworkIsolation": with_model(ONE, enableNetworkIsolation=True),
    "Direct invocation": with_model(ONE, inferenceExecutionConfig={"mode": "Direct"}),
    "inferenceSpecificationName": with_model(ONE | {"inferenceSpecificationName": "gpu"}),
    "acceleratorType": with_variant(acceleratorType="ml.eia1.medium"),
    "ml.inf2.xlarge are not known": with_variant(instanceType="ml.inf2.xlarge"),
}


@pytest.mark.parametrize("what", UNSUPPORTED)
def test_kubernetes_refuses_by_name_what_only_sagemaker_has(what):
    assert not judged(UNSUPPORTED[what], "sagemaker")
    with pytest.raises(InputError, match=what):
        judged(UNSUPPORTED[what], "kubernetes")


def places_in(value):
    steps = value if isinstance(value, dict) else range(len(value))
    for step in steps:
        yield value, step
        if isinstance(value[step], dict | list):
            yield from places_in(value[step])


ODD = [None, "", "x", "{X}", "a\nb", 0, -1, 2.5, 10**400, float("nan"), True, [], [[]], {"a": 1}]


def test_a_damaged_file_is_refused_or_can_be_served():
    whole = split(1, 2)
    whole["spec"]["tags"] = [{"key": "team", "value": "a"}]
    cases = list(product(range(len(list(places_in(whole)))), ODD))
    outcomes = Counter()

    for place, odd in Random(0).sample(cases, 150):
        document = copy.deepcopy(whole)
        parent, step = list(places_in(document))[place]
        parent[step] = odd
        try:
            judged(document, "kubernetes")
        except InputError:
            outcomes["refused"] += 1
            continue
        outcomes["served"] += 1
        desired = DesiredState(read_hosting(document).deployment, "ns", "uid")
        router, _ = Manifests(desired, {}).front()
        weighted = sum(variant.initial_variant_weight > 0 for variant in desired.variants)
        assert json.dumps(router).count("max_fails") == weighted > 0, (step, odd)

    assert min(outcomes["refused"], outcomes["served"]) >= 10
