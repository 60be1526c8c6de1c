import json
from datetime import UTC, datetime, timedelta

import pytest

from kubetrial import InputError, load_experiment
from kubetrial.deployments import definitions, schedules
from kubetrial.errors import Skipped
from kubetrial.experiments.operations import lookup
from kubetrial.experiments.recurring import next_round
from kubetrial.experiments.request import Request
from kubetrial.flows.scheduled import skip_backlog
from tests.support import manifests as m
from tests.support import runs
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually


def upcoming(source, **options):
    return next_round(Request(load_experiment(source), local=True, **options))


def test_a_finished_round_is_followed_by_a_warm_started_one():
    source = m.local_experiment()
    assert not upcoming(source).new
    runs.run(source, local=True)

    request = upcoming(source)

    assert request.new
    assert len(runs.Runner(request.experiment, local=True, new=True).plan.warm_start) == 2


def test_a_round_is_left_alone_while_it_runs_and_finished_if_it_was_stopped():
    source = m.local_experiment("sleep 600")
    running = runs.Runner(source, local=True)
    with pytest.raises(Skipped, match="still being run"), running.in_background():  # noqa: PT012
        running.reach("Running")
        upcoming(source)

    assert not upcoming(source).new
    assert upcoming(m.local_experiment("echo another job")).new
    lookup.managed("tune", namespace=None, context=None, local=True).pause()
    with pytest.raises(Skipped, match="was paused"):
        upcoming(source)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), ("7d", 604800), ("1d1s", 86401)]
)
def test_intervals(text, seconds):
    assert schedules.every(text).interval.total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "d", "9s", "-5m", "weekly", "nan", "inf", "1e99"])
def test_what_is_no_interval_is_refused(text):
    with pytest.raises(InputError, match="not an interval"):
        schedules.every(text)


def test_a_bad_cron_expression_or_zone_is_named():
    with pytest.raises(InputError, match="'61 3' is not a cron"):
        schedules.cron("61 3", None)
    with pytest.raises(InputError, match="never comes"):
        schedules.cron("0 0 31 2 *", None)
    with pytest.raises(InputError, match="'Mars' is not a time zone"):
        schedules.cron("0 3 * * *", "Mars")


def test_a_schedule_replaces_its_namesake_only_in_the_same_context(api):
    with definitions.connected() as client:
        for context, interval in (("a", "1h"), ("b", "2h"), ("a", "3h"), ("b", "4h")):
            schedules.put(client, "sync", "n/x", schedules.every(interval), {"context": context})

        found = {each.name: each.when for each in schedules.listed(client)}

    assert found == {"n/x": "every 3h", "n/x@b": "every 4h"}


def test_only_the_last_of_the_runs_that_fell_due_is_kept(api):
    with definitions.connected() as client:
        schedules.put(client, "sync", "sync", schedules.every("1h"), {})
        sync = api.deployment("sync")
        start, end = (datetime.now(UTC) - timedelta(minutes=ago) for ago in (200, 1))
        api.backfill(sync, start, end)
        due = [
            r
            for r in api.runs_of(sync, "Scheduled", "Late")
            if r["expected_start_time"] < end.isoformat()
        ]

        skip_backlog([sync["id"]])

    assert [api.ending(run) and api.ending(run)["name"] for run in due] == [
        "Skipped",
        "Skipped",
        None,
    ]


@pytest.mark.long
def test_a_schedule_fires_twice_across_a_restart_and_reports_a_move(api, serving, name, tmp_path):
    sign, file = tmp_path / "sign", tmp_path / "experiment.yaml"
    sign.write_text("1")
    file.write_text(m.local_experiment(f"echo size=$((10 + $(cat {sign}) * $SIZE))", name=name))
    experiment = api.deployment("experiment")

    def finished():
        return [run for run in api.runs_of(experiment, "Completed") if run["name"] == name]

    kubetrial("schedule", file, "--interval=30s", "--local", "--confirm=0")
    with serving("--local"):
        eventually(finished, 300, every=0.5)
    sign.write_text("-1")
    with serving("--local"):
        eventually(lambda: "kubetrial.recommendation.moved" in api.events(name), 300, every=1)
        (listed,) = json.loads(kubetrial("schedules", "--json").stdout)
        kubetrial("unschedule", name)

    assert (listed["name"], listed["when"]) == (f"local/{name}", "every 30s")
    assert [trial["values"]["served"] for trial in trials(name, "--round=1")] == [11, 12]
    latest = lookup.managed(name, namespace=None, context=None, local=True).record
    assert (latest.round > 1, latest.definition.spec.search.warm_start) == (True, name)
    assert "The last round recommended size=2" in "".join(map(api.artifacts, finished()))
    assert "none" in kubetrial("unschedule", name, code=2).stderr
