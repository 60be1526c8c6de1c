"""The JVM's flags, and that a real JVM reads them as intended."""

import os
import re
import shutil
import subprocess

import pytest

from tests.workloads.runtimes.trial import Tuned, from_secret


def java(*flags, **more):
    return Tuned(command=["java", *flags, "-jar", "app.jar"], **more)


def test_sizes_within_the_heap_keep_their_share():
    changes = java("-Xms256m", "-Xmn128m", "-XX:MaxHeapSize=512m").changes(memory=400)
    assert changes["command"][1:4] == ["-Xms100m", "-Xmn50m", "-XX:MaxHeapSize=200m"]


def test_one_variable_can_set_both_ends_of_the_heap():
    tuned = java("-Xms$(HEAP)", "-Xmx$(HEAP)", env={"HEAP": "512m"})
    assert tuned.changes(memory=400) == {"env": {"HEAP": "200m"}}


def test_the_flag_that_wins_is_the_one_changed():
    tuned = java("-Xmx256m", "-Xmx512m", env={"JAVA_TOOL_OPTIONS": "-Xmx768m"})
    assert tuned.changes(memory=400) == {"command": java("-Xmx256m", "-Xmx200m").spec["command"]}


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["java", "-jar", "app.jar"], "env": {"JAVA_OPTS": "-Xmx768m"}},
        {"command": ["java", "-jar", "app.jar", "-Xmx768m"]},
        {"args": ["-Xmx768m"], "process": "java -jar app.jar -Xmx768m"},
    ],
)
def test_a_flag_that_the_jvm_never_reads_does_not_count(container):
    tuned = Tuned(**container)
    assert tuned.baseline["heap_percent"] == 25
    assert tuned.changes() == {"env": {"JAVA_TOOL_OPTIONS": ""}}
    assert tuned.changes(heap_percent=50) == {"env": {"JAVA_TOOL_OPTIONS": "-Xmx512m"}}


def test_a_heap_from_the_images_command_is_overridden():
    tuned = Tuned(process="java -Xms512m -Xmx512m Main")
    assert tuned.changes(memory=400) == {"env": {"_JAVA_OPTIONS": "-Xmx200m -Xms200m"}}


def test_a_heap_that_cannot_be_changed_is_a_floor_for_the_memory():
    tuned = Tuned(process="java -Xmx512m Main", env=[from_secret("_JAVA_OPTIONS")])
    assert (tuned.settings, tuned.changes(), tuned.tuning.min_memory_mib) == ({}, {}, 640)
    assert "cannot be changed" in tuned.tuning.notes[0]


@pytest.mark.parametrize("command", [[], ["sh", "-c", "java -Xmx$(free_memory) Main"]])
def test_a_heap_that_may_be_set_out_of_sight_is_noted(command):
    assert "no effect" in Tuned(image="openjdk", command=command).tuning.notes[0]
    assert not java().tuning.notes


def test_a_percentage_is_no_use_without_a_memory_limit():
    tuned = java("-XX:MaxRAMPercentage=75", resources={})
    assert tuned.changes(memory=400) == {"env": {"JAVA_TOOL_OPTIONS": "-Xmx300m"}}


def test_the_collector_is_tuned_only_if_every_mention_can_be_changed():
    assert java("-XX:+UseZGC").settings["collector"].choices == ("Z", "G1", "Parallel", "Serial")
    assert "collector" not in java("-XX:+UseGCOverheadLimit").settings
    assert "collector" not in java("-XX:-UseG1GC").settings
    assert "collector" not in java("-XX:+UseParallelGC", "-XX:+UseParallelOldGC").settings
    assert "collector" not in Tuned(process="java -XX:+UseG1GC Main").settings


def real_jvm(tuned, **values):
    """The heap in MiB and the collector, of a JVM that believes it has the trial's memory."""
    if not shutil.which("java"):
        pytest.skip("no java; run tools/provision.sh programs")
    words, variables, _ = tuned.after(**values)
    memory = f"-XX:MaxRAM={(tuned.baseline | values)['memory']}m"
    command = [*words[:-2], memory, "-XX:+PrintFlagsFinal", "-version"]
    environment = {"PATH": os.environ["PATH"]} | variables
    flags = subprocess.check_output(command, env=environment, stderr=subprocess.STDOUT, text=True)
    heap = int(re.search(r" MaxHeapSize += (\d+)", flags)[1]) / 2**20
    return heap, re.search(r"Use(G1|Serial|Parallel)GC += true", flags)[1]


@pytest.mark.service
@pytest.mark.parametrize("memory", [200, 400])
@pytest.mark.parametrize("flags", [[], ["-XX:MaxRAMPercentage=75"], ["-Xms150m"], ["-Xmx180m"]])
def test_a_real_jvm_has_the_heap_that_the_setting_says(flags, memory):
    tuned = java(*flags, memory=memory)
    today = memory * tuned.baseline["heap_percent"] / 100
    assert real_jvm(tuned)[0] == pytest.approx(today, abs=memory / 200 + 2)
    assert real_jvm(tuned, memory=160, heap_percent=70)[0] == pytest.approx(112, abs=2)


@pytest.mark.service
def test_a_real_jvm_starts_with_a_collector_that_was_named_twice():
    tuned = java("-XX:+UseG1GC", env={"JAVA_TOOL_OPTIONS": "-XX:+UseG1GC"})
    assert real_jvm(tuned, collector="Parallel")[1] == "Parallel"


@pytest.mark.service
def test_a_real_jvm_lets_the_override_beat_its_command_line():
    tuned = Tuned(process="java -Xms512m -Xmx512m Main")
    tuned.spec["command"] = ["java", "-Xms512m", "-Xmx512m", "-jar", "app.jar"]
    assert real_jvm(tuned, memory=400)[0] == 200
