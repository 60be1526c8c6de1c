"""What should exist, under which names, and the changes that lead there."""

import copy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.files.hosting import HostingDeployment
from kubetrial.hosting.desired import DesiredState, slug
from kubetrial.hosting.planner import plan_models, satisfies
from kubetrial.hosting.targets.kubernetes.manifests import Manifests
from kubetrial.hosting.targets.sagemaker.requests import config_request
from kubetrial.hosting.tuning.override import patched
from kubetrial.spec.objects import PatchError
from tests.hosting.support import container, hosting, model, split, variant

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

UID = "0123456789ab"
TAGS = [{"key": "team", "value": "search"}]
OUTCOMES = {
    "missing": "create",
    "settled": "noop",
    "defaulted": "noop",
    "edited": "update",
    "unnamed": "update",
    "unbacked": "update",
}


def state_of(document, **fields):
    return DesiredState(HostingDeployment.model_validate(document), "shop", UID, **fields)


def name_of(resource):
    return resource["metadata"]["name"]


def stored(resource, state="settled"):
    """The resource as the API server would give it, after what the state names."""
    actual = copy.deepcopy(resource)
    actual["metadata"] |= {"uid": "1", "annotations": {"theirs": "kept"}}
    actual["metadata"]["labels"]["theirs"] = "kept"
    if state != "unnamed":
        actual["status"] = {"sageMakerModelName": name_of(resource)}
    if state == "edited":
        actual["spec"]["primaryContainer"]["image"] = "other"
    if state == "defaulted":
        actual["spec"]["primaryContainer"]["mode"] = "SingleModel"
        actual["spec"] |= {"enableNetworkIsolation": False, "tags": []}
    return actual


@quick
@given(st.lists(st.sampled_from([*OUTCOMES, "unused"]), max_size=8), st.booleans(), st.randoms())
def test_each_model_gets_the_one_change_that_it_needs(states, delete_unused, random):
    models = [model(f"m{n}", container("v1")) for n in range(len(states))]
    cases = list(zip(state_of(hosting(models=models)).models.values(), states, strict=True))
    desired = [resource for resource, state in cases if state != "unused"]
    actual = [stored(resource, state) for resource, state in cases if state != "missing"]
    unbacked = {name_of(resource) for resource, state in cases if state == "unbacked"}
    random.shuffle(actual)
    untouched = copy.deepcopy([desired, actual])

    changes = plan_models(
        desired, actual, is_backed=lambda name: name not in unbacked, delete_unused=delete_unused
    )

    outcomes = OUTCOMES | {"unused": "delete" if delete_unused else "noop"}
    assert sorted((change.name, change.action) for change in changes) == sorted(
        (name_of(resource), outcomes[state]) for resource, state in cases
    )
    assert [desired, actual] == untouched
    for change in (change for change in changes if change.action == "update"):
        assert change.model["metadata"] == change.actual["metadata"]
    after = [stored(change.model) for change in changes if change.action != "delete"]
    again = plan_models(desired, after, is_backed=lambda name: True, delete_unused=delete_unused)
    assert all(change.action == "noop" for change in again)


def test_a_deployment_being_deleted_desires_nothing():
    doomed = state_of(split(1, 1), deleting=True)
    manifests = Manifests(doomed, {})

    assert (doomed.models, manifests.variants(), manifests.front()) == ({}, [], [])


def test_models_inherit_from_their_deployment_and_carry_its_labels():
    stages = [container("v1", "second"), container("v2", "first")]
    models = [model("main", container("v1")), model("pipeline", *stages)]
    url = "https://sagemaker.example.com"

    single, pipeline = state_of(
        hosting(name="n" * 100, models=models, tags=TAGS, sageMakerEndpoint=url)
    ).models.values()

    inherited = {"region": "us-east-1", "sageMakerEndpoint": url, "tags": TAGS}
    base = inherited | {"executionRoleArn": models[0]["executionRoleArn"]}
    assert single["spec"] == base | {"primaryContainer": container("v1")}
    assert pipeline["spec"] == base | {"containers": stages}
    assert single["metadata"]["labels"] == {
        "kubetrial.dev/owner": UID,
        "owner_HostingDeployment_name": "n" * 63,
        "owner_HostingDeployment_namespace": "shop",
    }


@quick
@given(st.text("aZ9-_. é", max_size=9), st.integers(1, 30))
def test_any_model_name_gives_its_own_name_that_both_targets_take(text, repeats):
    name = text * repeats
    names = {name, f"{name}_", name.upper()}

    models = state_of(hosting(models=[model(each, container("v1")) for each in names])).models

    backing = {*map(name_of, models.values())}
    assert len(backing) == len(names)
    for each in (*backing, slug(name)):
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", each)


def replaced_by(document):
    """How many names of each sort differ from those of `split(1, 1)`."""

    def names(of):
        return {
            "models": {*map(name_of, of.models.values())},
            "configs": {config_request(of)["EndpointConfigName"]},
            "workloads": {*map(name_of, Manifests(of, {}).variants())},
        }

    old, new = names(state_of(split(1, 1))), names(state_of(document))
    return {sort: count for sort in old if (count := len(new[sort] - old[sort]))}


def test_an_edit_replaces_only_what_it_changes():
    def edited(**spec):
        return patched(split(1, 1), "strategic", {"spec": spec})

    reordered = split(1, 1)
    for items in ("models", "productionVariants"):
        reordered["spec"][items].reverse()
    resized = edited(productionVariants=[variant("A", "main", weight=9, count=3)])
    retyped = edited(productionVariants=[{"variantName": "A", "instanceType": "ml.c5.large"}])
    retrained = edited(models=[model("next", container("v3"))])

    assert replaced_by(reordered) == replaced_by(resized) == replaced_by(edited(tags=TAGS)) == {}
    assert replaced_by(retyped) == {"configs": 1, "workloads": 1}
    assert replaced_by(retrained) == {"models": 1, "configs": 1, "workloads": 1}


def test_a_strategic_patch_merges_lists_by_their_keys():
    variables = [{"name": "ANSWER", "$patch": "delete"}, {"name": "THREADS", "value": "2"}]
    stage = {"containerHostname": "main", "environment": variables}
    patch = {"spec": {"models": [{"name": "next", "containers": [stage]}]}}

    expected = split(1, 1)
    expected["spec"]["models"][1]["containers"][0]["environment"] = variables[1:]
    assert patched(split(1, 1), "strategic", patch) == expected
    with pytest.raises(PatchError, match="needs its `variantName`"):
        patched(hosting(), "strategic", {"spec": {"productionVariants": [{"modelName": "a"}]}})


def test_an_instance_type_is_shared_among_a_pipelines_containers():
    stages = [container("v1", "first"), container("v2", "second")]
    document = hosting(
        models=[model("main", *stages)],
        productionVariants=[variant("main", instanceType="ml.g5.xlarge")],
    )

    _, deployment = Manifests(state_of(document), {}).variants()

    first, second, _ = deployment["spec"]["template"]["spec"]["containers"]
    half = {"cpu": "2000m", "memory": str(8 * 2**30)}
    assert first["resources"] == {"requests": half, "limits": half}
    assert second["resources"]["limits"] == half | {"nvidia.com/gpu": "1"}


def test_what_the_server_adds_or_respells_is_not_drift():
    desired = {"env": [{"name": "A", "value": ""}], "resources": {"limits": {"cpu": "0.5"}}}
    live = {"env": [{"name": "A"}], "resources": {"limits": {"cpu": "500m"}}, "added": 1}

    assert satisfies(live, desired)
    assert not satisfies(live | {"env": [{"name": "A"}, {"name": "B"}]}, desired)
    assert not satisfies(live | {"resources": {"limits": {"cpu": "1"}}}, desired)
