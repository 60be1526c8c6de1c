"""What holds for every type of metric, and the `kubernetes` type."""

import pytest

from kubetrial.errors import InputError, Stopped, TrialFailure
from kubetrial.metrics import Measurement


def test_a_query_is_rendered_trimmed_and_read(place):
    metric = {"query": " {{ values.cpu / 100 }}\n", "errorQuery": "0.5"}
    assert place.measure(metric) == Measurement("latency", 2.5, 0.5, attempts_remaining=2)


def test_older_files_use_go_templates(place):
    metric = {"query": "{{ duration .StartTime .CompletionTime }}"}
    assert place.measure(metric, api_version="redskyops.dev/v1beta1").value == 90


def test_a_query_sees_its_target(place):
    place.targets["web"] = {"kind": "Deployment", "status": {"readyReplicas": 3}}
    metric = {
        "query": "{{ target.status.readyReplicas }}",
        "target": {"kind": "Deployment", "name": "web"},
    }
    assert place.measure(metric).value == 3


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ({"query": "250m"}, "'250m' is not a number"),
        ({"query": " "}, "'' is not a number"),
        ({"query": "NaN"}, "the value is NaN"),
        ({"query": "+Inf"}, "the value is +Inf"),
        ({"query": "{{ 1 / (values.cpu - 250) }}"}, "its template failed"),
        ({"query": "1", "errorQuery": "-2"}, "errorQuery gave -2"),
        ({"query": "1", "errorQuery": "wide"}, "for errorQuery, 'wide' is not a number"),
    ],
)
def test_a_failure_names_the_metric_and_cause_without_a_pause(place, metric, cause):
    with pytest.raises(TrialFailure) as failure:
        place.measure(metric)
    assert failure.value.reason == "MetricFailed"
    assert failure.value.message.startswith(f"metric 'latency': {cause}")
    assert place.stop.pauses == []


def test_a_malformed_template_stops_the_run(place):
    with pytest.raises(InputError, match="metric 'latency': its template is wrong"):
        place.measure({"query": "{{ 1 +"})


def test_values_keep_the_order_of_the_file(place, serve):
    remote = {"name": "a", "type": "jsonpath", "url": serve((200, [1])).url, "query": "{[0]}"}
    measurements = place.collect(remote, {"name": "b", "query": "2"})
    assert [(m.name, m.value) for m in measurements] == [("a", 1), ("b", 2)]


def test_no_server_is_waited_for_once_the_output_has_failed_the_trial(place):
    remote = {"name": "a", "type": "prometheus", "url": "http://monitoring", "query": "up"}
    with pytest.raises(TrialFailure, match="metric 'b'"):
        place.collect(remote, {"name": "b", "type": "log", "query": "x"})
    assert place.asked == []


def test_a_stop_ends_the_wait_for_a_server(place, serve):
    def fail_and_stop(_):
        place.stop.set()
        return 503, ""

    with pytest.raises(Stopped):
        place.measure({"type": "prometheus", "url": serve(fail_and_stop).url, "query": "up"})
