"""Which AWS account a deployment is in, and what its credentials must allow."""

import json
import re

import pytest

from kubetrial.blocks.loading import _READERS
from kubetrial.environment import overridden
from kubetrial.errors import InputError, KubetrialError
from kubetrial.hosting.controller import locked
from kubetrial.store import Database, Hostings
from kubetrial.waiting import Stop
from tests.conftest import ROOT
from tests.hosting.aws import ACCOUNT, OTHER_ACCOUNT
from tests.hosting.sagemaker import Refusal
from tests.hosting.support import hosting, policy, split, variant

MISMATCH = f"is in AWS account {ACCOUNT}, but these credentials are for {OTHER_ACCOUNT}"


def test_credentials_of_another_account_change_nothing(sagemaker, monkeypatch):
    sagemaker.apply(hosting())
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", OTHER_ACCOUNT)

    moved = hosting(region="eu-west-1")
    for verb in (sagemaker.destroy, sagemaker.schedule, lambda: sagemaker.apply(moved)):
        with sagemaker.without_writes(), pytest.raises(InputError, match=MISMATCH):
            verb()

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    with sagemaker.without_writes():
        assert sagemaker.schedule()


def test_a_deployment_stored_without_its_account_is_known_by_its_models(sagemaker, monkeypatch):
    sagemaker.apply(hosting())
    record, database = sagemaker.managed().record, Database()
    with locked(database, record, Stop(), 0) as lock:
        traces = tuple(trace.but(account="") for trace in record.traces)
        Hostings(database).change(lock, record, traces=traces)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", OTHER_ACCOUNT)

    with sagemaker.without_writes(), pytest.raises(InputError, match=MISMATCH):
        sagemaker.schedule()


def test_a_blocks_role_is_assumed_and_renewed(sagemaker, tmp_path):
    def assuming(role):
        """As newer releases of prefect-aws save it."""
        document = {
            "aws_access_key_id": "testing",
            "aws_secret_access_key": "testing",
            "assume_role_arn": f"arn:aws:iam::{OTHER_ACCOUNT}:role/{role}",
            "assume_role_kwargs": {"ExternalId": "shared", "DurationSeconds": None},
        }
        return overridden(_READERS["aws-credentials"](document).settings(tmp_path))

    with assuming("forbidden"), pytest.raises(KubetrialError, match="refuses AssumeRole"):
        sagemaker.apply(hosting())
    with assuming("deployer"):
        sagemaker.apply(hosting())

    assert sagemaker.aws.accounts[OTHER_ACCOUNT]["us-east-1"].objects["Endpoint"]
    assert not any(sagemaker.region.objects.values())
    assumed = sagemaker.sent("AssumeRole")
    assert {request["ExternalId"] for request in assumed} == {"shared"}
    assert len(assumed) > len(sagemaker.sent("GetCallerIdentity")) + 1


def test_credentials_that_may_not_see_autoscaling_still_serve_with_a_warning(sagemaker):
    def interfere(operation):
        if operation in ("DescribeScalableTargets", "ListEndpoints"):
            raise Refusal("not authorized", "AccessDeniedException")

    sagemaker.aws.interfere = interfere
    sagemaker.apply(hosting())

    assert "DescribeScalableTargets" in sagemaker.run(hosting()).changes.warnings[0]
    with pytest.raises(KubetrialError, match="refuses DescribeScalableTargets"):
        sagemaker.run(hosting(autoscalingPolicies=[policy()]))


@pytest.mark.long
def test_the_policy_in_the_manual_has_exactly_the_actions_that_are_needed(sagemaker):
    manual = (ROOT / "docs/hosting.md").read_text()
    statements = json.loads(re.search(r"```json\n([^`]*Statement[^`]*)", manual)[1])["Statement"]
    tags, retyped = [{"key": "a", "value": "b"}], [variant("main", instanceType="ml.c5.large")]

    def lose_the_reply(operation):
        """So that the model is there already when the request is sent again."""
        if operation == "CreateModel" and not sagemaker.region.objects["Model"]:
            sagemaker.region.create_model(**sagemaker.sent(operation)[-1])

    sagemaker.aws.interfere = lose_the_reply
    sagemaker.apply(hosting(kmsKeyId="key", tags=tags, autoscalingPolicies=[policy()]))
    renamed = [policy(policyName="other")]
    sagemaker.apply(hosting(kmsKeyId="key", autoscalingPolicies=renamed))
    sagemaker.apply(hosting(productionVariants=retyped, autoscalingPolicies=renamed))
    sagemaker.apply(split(1, 1))
    sagemaker.apply(split(1, 2))
    sagemaker.destroy()

    assert {action for each in statements for action in each["Action"]} == sagemaker.aws.needed
