"""Go, Node and nginx, whose settings follow the resources and add no parameter."""

import pytest

from tests.workloads.runtimes.trial import Tuned, from_secret, mounted


@pytest.mark.parametrize(
    ("today", "values", "expected"),
    [
        (("1GiB", "8"), {}, ("1GiB", "8")),
        (("1GiB", "8"), {"memory": 100, "cpu": 2500}, ("90MiB", "3")),
        (("52428800", "1"), {"memory": 100}, ("50MiB", "1")),
        (("off", ""), {"memory": 100, "cpu": 50}, ("90MiB", "2")),
    ],
)
def test_go_follows_the_resources_and_never_rises(today, values, expected):
    names = "GOMEMLIMIT", "GOMAXPROCS"
    tuned = Tuned(env=dict(zip(names, today, strict=True)))
    assert not tuned.settings
    assert tuned.changes(**values) == {"env": dict(zip(names, expected, strict=True))}


def test_go_leaves_a_variable_from_the_downward_api():
    field = {"resourceFieldRef": {"resource": "limits.cpu"}}
    tuned = Tuned(env=[{"name": "GOMAXPROCS", "valueFrom": field}])
    assert tuned.changes() == {"env": {"GOMEMLIMIT": ""}}
    assert tuned.changes(memory=100) == {"env": {"GOMEMLIMIT": "90MiB"}}


def test_go_variables_are_changed_in_a_shell_line():
    script = "GOMAXPROCS=8 GOMEMLIMIT=1GiB /app"
    tuned = Tuned(command=["sh", "-c", script], process=f"sh -c '{script}'")
    line = tuned.changes(memory=100)["command"][2]
    assert line == "GOMAXPROCS=2 GOMEMLIMIT=90MiB /app"


def test_nodes_command_line_beats_its_variable():
    command = ["node", "-r", "./trace.js", "--max_old_space_size=900", "app.js"]
    tuned = Tuned(command=command, env={"NODE_OPTIONS": "--max-old-space-size=100"})
    assert tuned.changes() == tuned.changes(memory=2000) == {"command": command}
    assert tuned.changes(memory=200)["command"][3] == "--max_old_space_size=150"


def test_node_ignores_a_flag_after_its_script():
    tuned = Tuned(command=["node", "app.js", "--max-old-space-size=900"])
    assert tuned.changes(memory=200) == {"env": {"NODE_OPTIONS": "--max-old-space-size=150"}}


@pytest.mark.parametrize(
    "container",
    [
        {"process": "node --max-old-space-size=900 app.js"},
        {"env": [from_secret("NODE_OPTIONS")]},
        {"env": {"NODE_OPTIONS": "--max-old-space-size-percentage=70"}},
    ],
)
def test_node_says_why_its_heap_is_left(container):
    tuned = Tuned(**container)
    assert tuned.changes(memory=200) == {}
    assert "Node's heap is" in tuned.tuning.notes[0]


@pytest.mark.parametrize(("today", "cpu", "count"), [("auto", 2500, 3), (8, 100, 1), (2, 4000, 2)])
def test_nginx_workers_follow_the_cpu(today, cpu, count):
    text = "# worker_processes 9;\nworker_processes  %s;\nevents {}\n"
    tuned = Tuned(image="nginx", **mounted("/etc/nginx/nginx.conf", text % today))
    assert tuned.changes(memory=64) == {"maps": {"files": {"nginx.conf": text % today}}}
    assert tuned.changes(cpu=cpu) == {"maps": {"files": {"nginx.conf": text % count}}}


def test_nginx_workers_are_changed_on_the_command_line():
    tuned = Tuned(command=["nginx", "-g", "daemon off; worker_processes 4;"])
    assert tuned.changes(cpu=100)["command"][2] == "daemon off; worker_processes 1;"


def test_nginx_with_its_images_configuration():
    name = "NGINX_ENTRYPOINT_WORKER_PROCESSES_AUTOTUNE"
    assert Tuned(image="nginx").changes() == {"env": {name: ""}}
    assert Tuned(image="nginx").changes(cpu=100) == {"env": {name: "1"}}
    assert Tuned(image="nginx", command=["nginx"]).changes(cpu=100) == {}
