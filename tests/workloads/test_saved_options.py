"""Each workload's options, from the file of loads and from its annotation."""

import pytest

from kubetrial.errors import InputError
from kubetrial.experiments.fleet.request import FleetRequest
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.saved_options import ANNOTATION, SavedOptions
from tests.workloads.support import workload

LOADS = """\
# One entry for each service.
deploy/web:
  k6: scripts/load.js
  env: {USERS: 010}
  max-slowdown: 10
other/deployment/web:
  path: /search
  body: "@body.json"
  header: ["A: b"]
  maxLatency: "250"
cronjob/web:
"""


def found(annotation=None, namespace="shop", kind="Deployment"):
    obj = workload() | {"kind": kind}
    obj["apiVersion"] = "batch/v1" if kind.endswith("Job") else "apps/v1"
    obj["metadata"]["namespace"] = namespace
    obj["metadata"]["annotations"] = {ANNOTATION: annotation} if annotation is not None else {}
    return Workload(obj)


def saved(tmp_path, text=LOADS, **options):
    (file := tmp_path / "loads.yaml").write_text(text, **options)
    return SavedOptions.read(file)


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_the_file_names_files_from_its_own_folder_and_beats_the_annotation(tmp_path, options):
    loads, given = saved(tmp_path, **options), WorkloadOptions()

    assert loads.under(found("rate: 5"), given) == WorkloadOptions(
        k6=f"{tmp_path}/scripts/load.js", env=("USERS=010",), max_slowdown=10
    )
    assert loads.under(found(namespace="other"), given) == WorkloadOptions(
        path="/search", body=f"@{tmp_path}/body.json", header=("A: b",), max_latency=250
    )
    assert loads.under(found("rate: 5", kind="StatefulSet"), given).rate == 5


def test_the_command_line_wins_for_one_workload_and_only_fills_gaps_for_many(tmp_path):
    loads = saved(tmp_path)
    given = WorkloadOptions(path="/a", rate=9, max_slowdown=50, duration=5, env=("A=b",))
    many = FleetRequest(top=1, defaults=given, saved=loads)

    alone, among = loads.under(found(), given), many.options_for(found())

    assert (alone.k6, alone.path, alone.max_slowdown) == (None, "/a", 50)
    assert (among.path, among.rate, among.max_slowdown, among.duration) == (None, None, 10, 5)
    assert alone.variables == among.variables == {"A": "b", "USERS": "010"}
    assert many.options_for(found(kind="CronJob")) == WorkloadOptions(max_slowdown=50)
    with pytest.raises(InputError, match="would really run it"):
        many.options_for(found(kind="Job"))
    with pytest.raises(InputError, match="say `skip`"):
        many.options_for(found("skip: true", kind="DaemonSet"))


def test_logs_are_named_singly_or_in_a_list_and_give_way_to_another_load(tmp_path):
    loads = saved(
        tmp_path, "deploy/web: {replay: [a.log, b.har], openapi: api.yaml, header: 'A: b'}"
    )
    one = saved(tmp_path, "deploy/web: {replay: a.log}")

    def under(**given):
        return loads.under(found(), WorkloadOptions(**given))

    assert one.under(found(), WorkloadOptions()).replay == (f"{tmp_path}/a.log",)
    assert under().replay == (f"{tmp_path}/a.log", f"{tmp_path}/b.har")
    assert under(header=("C: d",)).openapi == f"{tmp_path}/api.yaml"
    assert under(path="/a") == WorkloadOptions(path="/a", header=("A: b",))
    assert under(k6="a.js") == WorkloadOptions(k6="a.js")
    with pytest.raises(InputError, match=r"--replay is for a replay.*drop --rate"):
        under(rate=5)


@pytest.mark.parametrize(
    "text",
    ["k6: load.js", "replay: [a.log]", "openapi: a.yaml", "{job: job.yaml}", "body: '@notes.txt'"],
)
def test_an_annotation_may_name_no_file(text):
    with pytest.raises(InputError, match=r"load of Deployment shop/web:1: `\w+` names a file"):
        SavedOptions().of(found(text))


def test_an_annotation_is_never_taken_for_a_path(tmp_path):
    (file := tmp_path / "options.yaml").write_text("rate: 5")

    with pytest.raises(InputError, match="write the options as one mapping"):
        SavedOptions().of(found(str(file)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("web: {}", ":1: name the workload as deployment/NAME"),
        ("deploy/web:\n  raet: 5", ":2: there is no option `raet`; did you mean `rate`"),
        ("deploy/web:\n  rate: fast", ":2: `rate` must be a valid integer"),
        ("deploy/web:\n  rate: 0", ":1: rate must be above 0"),
        ("deploy/web:\n  env: [{a: b}]", ":2: `env` must be"),
        ("deploy/web: load.js", ":1: write the options as one mapping"),
        ("deploy/web: {}\ndeployment/web: {}", ":2: deployment/web is listed twice"),
        ("deploy/web: {rate: 1, rate: 2}", ":1: .*rate"),
        ("- deploy/web", ":1: write each workload"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=f"loads.yaml{message}"):
        saved(tmp_path, text)
