"""What is particular to SageMaker, against the stand-in."""

from collections import Counter

import pytest

from kubetrial.errors import InputError, KubetrialError, Stopped
from tests.hosting.sagemaker import Refusal
from tests.hosting.support import container, hosting, model


def tagged(**tags):
    return hosting(tags=[{"key": key, "value": value} for key, value in tags.items()])


def refusing(operation, refusal, times=1):
    left = iter(range(times))

    def interfere(asked):
        if asked == operation and next(left, None) is not None:
            raise refusal

    return interfere


def test_throttling_and_a_config_not_yet_visible_are_ridden_out(sagemaker):
    seen = set()

    def interfere(operation):
        if operation not in seen:
            seen.add(operation)
            raise Refusal("Rate exceeded", "ThrottlingException")
        lagging(operation)

    lagging = refusing("CreateEndpoint", Refusal('Could not find endpoint configuration "a".'))
    sagemaker.aws.interfere = interfere

    sagemaker.apply(hosting("v1"))
    sagemaker.apply(hosting("v2"))

    assert sagemaker.aws.calls.count("CreateEndpoint") == 3
    assert sagemaker.shares() == {"v2": 1}
    assert sagemaker.census() == sagemaker.expected()


def test_tags_change_in_place_and_those_of_others_stay(sagemaker):
    sagemaker.apply(tagged(team="a", stage="test"))
    fleet, tags = sagemaker.fleet(), sagemaker.region.tags
    for each in tags.values():
        each["theirs"] = "kept"

    sagemaker.apply(tagged(team="b"))

    owner = {"kubetrial.dev/owner": sagemaker.managed().record.uid}
    assert list(tags.values()) == [{"team": "b", "theirs": "kept"} | owner] * 3
    assert sagemaker.fleet() == fleet
    with sagemaker.without_writes():
        sagemaker.schedule()


def test_a_refused_model_is_recorded_first_and_named_with_the_cause(sagemaker):
    recorded = []

    def interfere(operation):
        if operation == "CreateModel":
            recorded.extend(sagemaker.models())
            raise Refusal("Could not assume role")

    sagemaker.aws.interfere = interfere
    with pytest.raises(KubetrialError, match=r"AwaitingModel: model `main`.*Could not assume role"):
        sagemaker.apply(hosting())

    assert sagemaker.models()[recorded[0]]["status"]["status"] == "Error"
    sagemaker.aws.interfere = lambda operation: None
    assert sagemaker.apply(hosting(), retry=True) == {"main": recorded[0]}
    assert "additional" not in sagemaker.models()[recorded[0]]["status"]


@pytest.mark.long
def test_an_update_that_a_stopped_run_began_is_not_sent_twice(sagemaker):
    sagemaker.apply(hosting("v1"))
    run = sagemaker.run(hosting("broken"))
    sagemaker.aws.interfere = lambda operation: operation == "UpdateEndpoint" and run.stop.set()
    with pytest.raises(Stopped):
        run.go()

    with pytest.raises(KubetrialError, match="was rolled back"):
        sagemaker.schedule()

    assert sagemaker.aws.calls.count("UpdateEndpoint") == 1
    assert sagemaker.census() == sagemaker.expected()


@pytest.mark.long
def test_a_failure_of_sagemakers_own_is_not_held_against_the_spec(sagemaker):
    sagemaker.aws.interfere = refusing("CreateEndpoint", Refusal("no", "AccessDeniedException"))
    with pytest.raises(KubetrialError, match="refuses CreateEndpoint: AccessDenied"):
        sagemaker.apply(hosting())

    sagemaker.schedule()

    assert sagemaker.shares() == {"v1": 1}


def test_an_old_endpoint_keeps_its_config_and_models_until_it_is_destroyed(sagemaker):
    sagemaker.apply(hosting(endpointName="old"))
    before = {kind: set(objects) for kind, objects in sagemaker.region.objects.items()}

    sagemaker.apply(hosting("v2", endpointName="new"))
    sagemaker.apply(hosting("v3", endpointName="new"))

    for kind, objects in sagemaker.region.objects.items():
        assert before[kind] < set(objects)
        assert len(objects) == 2
    sagemaker.destroy()
    assert not sagemaker.census()


@pytest.mark.long
def test_a_move_to_another_region_leaves_the_first_only_when_asked(sagemaker):
    sagemaker.apply(hosting())

    sagemaker.apply(hosting(region="eu-west-1"))
    assert sagemaker.shares() == {"v1": 1}
    sagemaker.apply(hosting(region="eu-west-1"), delete_old_endpoints=True)

    assert sagemaker.census() == sagemaker.expected()
    assert not any(sagemaker.region.objects.values())


def test_another_url_of_the_same_api_keeps_the_endpoint(sagemaker):
    sagemaker.apply(hosting())
    sagemaker.aws.url += "/"

    run = sagemaker.run(hosting())
    run.go()

    doomed = Counter(action.ref.kind for action in run.changes.actions if action.action == "delete")
    assert doomed == Counter(["EndpointConfig", "SageMakerModel", "Model"])
    assert "DeleteEndpoint" not in sagemaker.aws.calls
    assert sagemaker.census() == sagemaker.expected()


@pytest.mark.long
def test_a_model_with_our_name_but_not_our_tag_is_left_alone(sagemaker):
    (name,) = (
        a.ref.name for a in sagemaker.run(hosting()).changes.actions if a.ref.kind == "Model"
    )
    sagemaker.region.create_model(ModelName=name)

    with pytest.raises(InputError, match="not ours"):
        sagemaker.apply(hosting())
    sagemaker.destroy()

    assert sagemaker.census() == {"Model": 1}


def test_unused_models_stay_until_they_may_be_deleted(sagemaker):
    spare = hosting(models=[model("main", container("v1")), model("spare", container("v2"))])
    sagemaker.apply(spare)

    with sagemaker.without_writes():
        assert list(sagemaker.apply(hosting(), delete_unused=False)) == ["main"]
    sagemaker.schedule()

    assert sagemaker.census() == sagemaker.expected()
