"""The tune and check flows, called from Python on a real cluster."""

import base64

import pytest

from kubetrial import InputError
from kubetrial.flows import check_change, tune_workload
from tests.support import light
from tests.support.command import trials


def opaque(script):
    """A Job whose file shows nothing of what it reads or prints, as with a program in an image."""
    return f"echo {base64.b64encode(script.encode()).decode()} | base64 -d | sh"


@pytest.fixture
def web(kube):
    kube.apply(*light.app(cpu="50m"))
    kube("rollout", "status", "deploy/web")
    return {"workload": "deploy/web", "namespace": kube.namespace, "lower_limits": True}


@pytest.mark.usefixtures("prefect")
def test_a_job_gets_its_duration_and_is_held_to_the_errors_that_it_prints(web, tmp_path):
    script = """
        wget -qO- http://web/ >/dev/null
        [ "$MEMORY" = 128 ] && errors=0 || errors=50
        echo "p95_ms=$DURATION errors_percent=$errors"
    """
    job = light.load_file(tmp_path, script=opaque(script))

    verdict = tune_workload(**web, job=job, duration=7, budget=2, confirm=0)

    baseline, *_, tried = trials("web")
    assert (baseline["values"]["p95_ms"], baseline["values"]["errors_percent"]) == (7, 0)
    assert "requests_per_second" not in baseline["values"]
    assert baseline["load"]["description"] == "the Job in web-load.json"
    assert (tried["reason"], tried["brokenMetric"]) == ("MetricBound", "errors_percent")
    assert not verdict.proven
    assert "17 USD a core" in verdict.as_markdown()


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_change_is_checked_from_python(web, tmp_path):
    job = light.load_file(tmp_path)

    verdict = check_change(**web, settings="cpu=40m", job=job, confirm=2)

    assert (verdict.outcome, verdict.proven) == ("holds", True)
    assert ["50m", "40m"] in [row[2:] for row in verdict.change.table]


@pytest.mark.parametrize(
    ("flow", "arguments", "message"),
    [
        (tune_workload, {"rate": 0}, "--rate must be above 0"),
        (tune_workload, {"options": "{k6: /etc/passwd}"}, "names a file"),
        (check_change, {}, "say what to check"),
        (check_change, {"settings": ["cpu=1m"], "confirm": 1}, "two runs"),
    ],
)
def test_bad_input_is_refused_before_any_server_is_asked(flow, arguments, message):
    with pytest.raises(InputError, match=message):
        flow("deploy/web", **arguments)
