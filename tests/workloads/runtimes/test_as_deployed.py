"""No variable hides another, and no cap falls further than the evidence for it."""

import os
import subprocess

import pytest

from kubetrial.workloads.runtimes import process
from tests.workloads.runtimes.trial import Tuned

JAVA = ["java", "-jar", "app.jar"]
EVERY_RUNTIME = [
    {"command": JAVA},
    {"command": ["node", "app.js"]},
    {"image": "golang"},
    {"image": "nginx"},
    {"command": ["gunicorn", "app:app"]},
    {"command": ["uvicorn", "app:app"]},
]


@pytest.mark.parametrize("container", EVERY_RUNTIME)
def test_no_variable_is_added_to_a_container_that_could_not_be_looked_into(container):
    assert Tuned(**container).changes(memory=200, cpu=100)["env"]
    assert Tuned(**container, hidden=None).changes(memory=200, cpu=100) == {}


@pytest.mark.parametrize(
    "container",
    [
        *EVERY_RUNTIME,
        {"command": ["java", "-Xmx700m", "-XX:+UseG1GC", "Main"]},
        {"command": ["node", "--max-old-space-size=900", "app.js"]},
        {"env": {"GOMEMLIMIT": "900MiB", "GOMAXPROCS": "4"}},
    ],
)
def test_while_the_limits_are_kept_so_is_all_that_follows_them(container):
    tuned = Tuned(**container, kept=True)

    assert (tuned.settings, tuned.changes(memory=200, cpu=100)) == ({}, {})
    assert tuned.tuning.needed_of(800) == 800


@pytest.mark.parametrize(
    ("container", "variable", "value"),
    [
        ({"command": ["node", "app.js"]}, "NODE_OPTIONS", "--require ./tracing.js"),
        ({"command": JAVA}, "JAVA_TOOL_OPTIONS", "-javaagent:/agent.jar"),
        ({"image": "golang"}, "GOMAXPROCS", "8"),
        ({"command": ["gunicorn", "app:app"]}, "WEB_CONCURRENCY", "6"),
    ],
)
def test_a_variable_of_the_image_or_of_a_secret_is_neither_hidden_nor_copied(
    container, variable, value
):
    changes = Tuned(**container, hidden={variable: value}).changes(memory=200, cpu=100)

    assert variable not in changes.get("env", {})
    assert value not in changes.get("env", {}).values()


def test_the_heap_that_an_image_sets_is_todays():
    tuned = Tuned(command=JAVA, hidden={"JAVA_TOOL_OPTIONS": "-Xmx768m"})

    assert tuned.baseline["heap_percent"] == 75
    assert tuned.changes(memory=400) == {"env": {"_JAVA_OPTIONS": "-Xmx300m"}}


def test_a_config_maps_variable_that_a_secret_overrides_is_left_alone():
    tuned = Tuned(
        envFrom=[{"configMapRef": {"name": "m"}}, {"secretRef": {"name": "s"}}],
        maps={"m": {"NODE_OPTIONS": "--max-old-space-size=900"}},
        hidden={"NODE_OPTIONS": "--max-old-space-size=600"},
    )

    assert tuned.changes(memory=200) == {}
    assert tuned.tuning.min_memory_mib == 800


def test_node_gets_no_cap_on_the_strength_of_a_request():
    unlimited = {"resources": {"requests": {"memory": "1Gi"}}}

    assert Tuned(command=["node", "app.js"], **unlimited).changes(memory=64) == {}


@pytest.mark.parametrize("flag", ["-Xmx768m", "-XX:MaxRAMPercentage=75", "-ea"])
def test_under_productions_evidence_a_jvms_heap_stays_above_what_was_seen(flag):
    tuned = Tuned(command=["java", flag, "Main"], seen=200)
    least = tuned.tuning.min_memory_mib

    words, variables, _ = tuned.after(memory=least)

    said = " ".join([*words, *variables.values()])
    assert not tuned.settings
    assert least == 268
    assert "-Xmx201m" in said or "-XX:MaxRAMPercentage=75.0" in said
    assert tuned.tuning.needed_of(200) == 200


def test_a_heap_is_not_need_where_the_load_covers_all():
    assert Tuned(command=["java", "-Xmx768m", "Main"]).tuning.needed_of(900) == 132
    assert Tuned(command=["gunicorn", "-w4", "app:app"]).tuning.needed_of(400) == 100
    assert Tuned(command=["node", "app.js"]).tuning.needed_of(311) == 311


def paketo(heap_mib, **more):
    """As Paketo's launcher starts a JVM: 10 + 100 + 240 + 250 MiB are set aside."""
    calculated = (
        f"-XX:MaxDirectMemorySize=10M -Xmx{heap_mib * 1024}K -XX:MaxMetaspaceSize=102400K "
        "-XX:ReservedCodeCacheSize=240M -Xss1M"
    )
    launched = {"JAVA_TOOL_OPTIONS": calculated, "BPI_JVM_CLASS_COUNT": "25000"}
    return Tuned(memory=2048, process="java Launcher", started_with=launched, **more)


def test_paketo_computes_the_heap_itself_and_needs_room_for_the_rest():
    tuned = paketo(1448)

    assert (tuned.settings, tuned.changes(memory=700)) == ({}, {})
    assert 600 < tuned.tuning.min_memory_mib < 650
    assert tuned.tuning.needed_of(1700) == 252
    assert paketo(1448, seen=400).tuning.min_memory_mib == 1001


def test_a_heap_given_to_paketo_leaves_it_what_it_sets_aside():
    tuned = paketo(1024, env={"JAVA_TOOL_OPTIONS": "-Xmx1g"})

    assert tuned.changes() == {"env": {"JAVA_TOOL_OPTIONS": "-Xmx1g"}}
    assert tuned.changes(memory=801) == {"env": {"JAVA_TOOL_OPTIONS": "-Xmx200m"}}
    assert paketo(1024).tuning.min_memory_mib > 1624, "the image fixed this one"


def test_paketo_with_no_shell_is_known_by_its_variables():
    tuned = Tuned(env={"BPL_JVM_THREAD_COUNT": "50"}, hidden=None)

    assert tuned.changes(memory=600) == {}
    assert 428 < tuned.tuning.min_memory_mib < 500


@pytest.mark.parametrize(
    "config", ["workers = 4", 'workers = int(os.getenv("WEB_CONCURRENCY", 4))', "workers = n()"]
)
def test_a_gunicorn_configuration_in_the_image_keeps_its_workers(config):
    tuned = Tuned(command=["gunicorn", "app:app"], gunicorn_config=f"#\n{config}")

    assert (tuned.settings, tuned.changes()) == ({}, {})


def test_the_variable_that_such_a_configuration_reads_is_tuned():
    config = 'workers = int(os.environ["N"])'
    tuned = Tuned(command=["gunicorn", "app:app"], env={"N": "4"}, gunicorn_config=config)

    assert tuned.changes(workers=2) == {"env": {"N": "2"}}


def test_a_real_shell_shows_the_runtimes_variables_and_no_others(tmp_path):
    (tmp_path / "gunicorn.conf.py").write_text("password = 'hush'\n\nworkers = 4")
    variables = {"HOSTNAME": "web", "NODE_OPTIONS": "-r a.js\n--b=c", "JAVA_KEY_PASSWORD": "hush"}
    said = subprocess.run(
        ["sh", "-c", process.SCRIPT.replace("/proc/1/", "/proc/$$/")],
        input="\n",
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], **variables},
        check=True,
    ).stdout

    seen = process.parse(said.splitlines())

    assert "hush" not in said
    assert "" not in said.splitlines()
    assert seen.command_line[:2] == ["sh", "-c"]
    assert seen.given == seen.started_with == {"HOSTNAME": "web", "NODE_OPTIONS": "-r a.js --b=c"}
    assert seen.gunicorn_config.endswith("\nworkers = 4")
    assert process.parse([process.END]) is None
