"""The example as its page describes it: a real scikit-learn model, through the command line."""

import json
from collections import Counter

import pytest
import yaml
from sklearn.datasets import load_digits

from tests.conftest import ROOT
from tests.hosting.support import variant
from tests.support.command import kubetrial, trials

pytestmark = pytest.mark.long

EXAMPLE = ROOT / "examples/hosting"
FILE = EXAMPLE / "deployment.yaml"


@pytest.fixture
def command(kubernetes, load_images, prefect):
    load_images("example")

    def run(*arguments, **options):
        return kubetrial(*arguments, "-n", kubernetes.kube.namespace, **options)

    run("apply", FILE, "--target", "kubernetes")
    return run


def version(name):
    return FILE.read_text().replace("v1.joblib", f"{name}.joblib")


def rows(pixels):
    return "\n".join(",".join(f"{value:g}" for value in row) for row in pixels)


def test_the_example_predicts_and_survives_updates_and_damage(kubernetes, command):
    kube, (pixels, digits) = kubernetes.kube, load_digits(return_X_y=True)
    one = kubernetes.post(rows(pixels[:1]), host="digits")

    held_out = kubernetes.post(rows(pixels[:300]), host="digits")
    reply = json.loads(kubernetes.shell(held_out, "digits"))
    accuracy = (reply["predictions"] == digits[:300]).mean()
    print(f"accuracy on held-out digits: {accuracy:.3f}")
    assert accuracy > 0.9

    before = kubernetes.versions()
    assert "nothing to change" in command("apply", FILE).stderr
    assert kubernetes.versions() == before

    with kubernetes.under_load(rows(pixels[:1]), host="digits") as replies:
        command("apply", "-", stdin=version("v2"))
        said = command("apply", "-", stdin=version("missing"), code=1).stderr
    print(f"replies under load: {Counter(replies)}")
    assert "there is no model at" in said
    assert "dropped" not in replies
    assert {json.loads(each)["model"] for each in replies} == {"v1", "v2"}
    assert json.loads(replies[-1]) == {"model": "v2", "predictions": [digits[0]]}

    both, second = (yaml.safe_load(version(name)) for name in ("v1", "v2"))
    both["spec"]["models"].append(second["spec"]["models"][0] | {"name": "forest"})
    both["spec"]["productionVariants"] = [
        variant("old", "digits", 80),
        variant("new", "forest", 20),
    ]
    command("apply", "-", stdin=json.dumps(both))
    answers = kubernetes.shell(f"for i in $(seq 200); do {one}; done", "digits").splitlines()
    shares = Counter(json.loads(each)["model"] for each in answers)
    print(f"of 200 requests at 80/20: {shares}")
    assert shares == pytest.approx({"v1": 160, "v2": 40}, abs=10)

    kube("delete", "deployments", "-l", "kubetrial.dev/variant=old")
    command("resume", "digits")
    assert kubernetes.instances() == 2

    command("destroy", "digits", "--yes")
    assert not kubernetes.census()


def test_the_example_experiment_trades_cost_for_latency(kubernetes, command):
    before = [obj["spec"] for obj in kubernetes.variants()]

    print(command("run", EXAMPLE / "experiment.yaml", "--confirm=0").stdout)

    found = {tuple(t["assignments"].values()): t["values"] for t in trials("digits-sizing")}
    print(found)
    assert sorted(values["cost"] for values in found.values()) == [0.06, 0.12, 0.15, 0.3]
    assert all(values["latency_ms"] > 0 for values in found.values())
    assert [obj["spec"] for obj in kubernetes.variants()] == before
