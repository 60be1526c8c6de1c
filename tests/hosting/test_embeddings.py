"""The example that serves a model from Hugging Face with ONNX Runtime, and tunes its server."""

import json

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.support.command import kubetrial, trials

pytestmark = [pytest.mark.long, pytest.mark.alone]

EXAMPLE = ROOT / "examples/embeddings"
TEXTS = ["A cat sat on the mat.", "A kitten rests on a rug.", "Interest rates rose in March."]


def test_the_model_embeds_and_its_server_is_tuned_for_cost(kubernetes, load_images, prefect):
    load_images("embeddings")
    where = ("-n", kubernetes.kube.namespace)
    kubetrial("apply", EXAMPLE / "deployment.yaml", "--target=kubernetes", *where)
    before = [obj["spec"] for obj in kubernetes.variants()]

    request = kubernetes.post("\n".join(TEXTS), host="embeddings")
    cat, kitten, rates = np.array(json.loads(kubernetes.shell(request, "embeddings"))["embeddings"])
    assert cat @ cat == pytest.approx(1, abs=1e-3)
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates

    done = kubetrial("run", EXAMPLE / "experiment.yaml", "--json", *where)

    found = trials("embeddings-cost")
    best = json.loads(done.stdout)["recommendation"]
    print(best["summary"], *((trial["assignments"], trial["values"]) for trial in found), sep="\n")
    assert best["values"]["p95_ms"]["mean"] <= 250
    assert best["values"]["usd_per_million"]["mean"] <= best["baseline"]["usd_per_million"]["mean"]
    assert [obj["spec"] for obj in kubernetes.variants()] == before
