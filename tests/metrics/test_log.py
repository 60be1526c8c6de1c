"""Numbers from the Job's output."""

import pytest

from kubetrial.errors import InputError, TrialFailure
from kubetrial.redaction import remember

WRK = """\
Running 10s test @ http://web/
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency   850.00us    1.20ms   1.50s    91.00%
    Req/Sec     1.20k   301.12     2.10k    70.00%
  12,345 requests in 10.00s, 9.81MB read
Requests/sec:   2071.33
"""


@pytest.fixture
def read(place):
    def read(query, *outputs, **fields):
        place.output[""] = outputs
        return place.measure({"type": "log", "query": query, **fields})

    return read


@pytest.mark.parametrize(
    ("query", "output", "value"),
    [
        (r"Requests/sec:\s+(\S+)", WRK, 2071.33),
        (r"tps = ([\d.]+)", "tps = 10\ntps = 12.5 (final)\n", 12.5),
        (r"^\d+$", "1\r\n22\r\nbye\r\n", 22),
        (r"p95: (\d+)$", "\x1b[1mp95:\x1b[0m \x1b[32m41\x1b[0m\n", 41),
        (" ops: (\\d+)\n", "disk ops: 1 iops: 2", 1),
        (r"a=(\d+)|b=(\d+)", "a=1 b=2", 2),
        (r"(\d+)ms", "took 12ms", 12),
        (r"got (\d+)", "got 12, as expected.", 12),
        (r"^total,\d+,(\d+),", "total,12,345,678", 345),
        (r"cpu {{ values.cpu }}: (\d+)", "cpu 250: 1\ncpu 500: 2", 1),
        ("{.p95}", '{"p95": 1}\nINFO {"p95": "2.5"}\n{"done": true}\n', 2.5),
        ("$.a.b", 'starting\n{\n  "a": {\n    "b": 3\n  }\n}\nbye', 3),
        ("{[1].v}", '[{"v": 1}, {"v": 4}]\n[2] exited', 4),
    ],
)
def test_the_last_match_is_the_value(read, query, output, value):
    assert read(query, output).value == value


def test_times_and_their_errors_are_converted(read):
    found = read(r"Latency\s+(\S+)", WRK, unit="ms", errorQuery=r"Latency\s+\S+\s+(\S+)")
    assert (found.value, found.error) == (0.85, 1.2)


@pytest.mark.parametrize(
    ("query", "output", "cause"),
    [
        (r"Latency\s+(\S+)", WRK, "'850.00us' is not a number. If it is a time"),
        (r"Req/Sec\s+(\S+)", WRK, "'1.20k' is not a number"),
        (r"(\S+) requests", WRK, "'12,345' is not a number"),
        (r"Req/Sec\s+([\d.]+)", WRK, "reads only '1.20' of '1.20k'"),
        (r"(\d+) requests", WRK, "reads only '345' of '12,345'"),
        (r"sec:\s+(\d+)", WRK, "reads only '2071' of '2071.33'"),
        (r"score.*(\d+)", "score 125", "reads only '5' of '125'"),
        (r"(\d+) points", "down -5 points", "reads only '5' of '-5'"),
        (r"tps = (\d+)", "connection refused\n", "the output ends 'connection refused'"),
        ("{.p95}", "", "the output is empty"),
        ("{.p95}", '{"p95": 1}\n{"p95": null}', "'null' is not a number"),
        ("{.p95}", '{"p95": NaN}', "the value is NaN"),
        ("{.p[*]}", '{"p": [1, 2]}', "matches 2 values"),
    ],
)
def test_doubtful_output_is_a_named_failure(read, query, output, cause):
    with pytest.raises(TrialFailure) as failure:
        read(query, output)
    assert cause in failure.value.message


@pytest.mark.parametrize(
    ("aggregator", "value", "error"),
    [("sum", 40, 5), ("avg", 20, 2.5), ("max", 30, 3), ("min", 10, 4), ("last", 10, 4)],
)
def test_pods_are_combined_with_their_errors(read, aggregator, value, error):
    found = read(r"(\d+)±", "30±3", "10±4", aggregator=aggregator, errorQuery=r"±(\d+)")
    assert (found.value, found.error) == (value, error)


def test_several_pods_need_an_aggregator(read):
    with pytest.raises(TrialFailure, match=r"ran 2 pods\. Set `aggregator`"):
        read(r"\d+", "1", "2")


def test_a_silent_pod_is_not_left_out_of_a_sum(read):
    with pytest.raises(TrialFailure, match="nothing in the Job's output matches"):
        read(r"\d+", "1", "", aggregator="sum")


def test_one_container_can_be_chosen(read, place):
    place.output["load"] = ["7"]
    assert read(r"\d+", "7\n8", container="load").value == 7


def test_a_malformed_pattern_stops_the_run(read):
    with pytest.raises(InputError, match="not a regular expression"):
        read(r"(\d+", "1")


def test_no_part_of_a_secret_is_quoted(read):
    secret = remember("swordfish-" * 3)
    with pytest.raises(TrialFailure) as failure:
        read("tps", f"password {secret} " + "x" * 145)
    assert "fish" not in failure.value.message
