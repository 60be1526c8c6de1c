"""A setting is changed where it is written, and all else stays as it is."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workloads.runtimes.trial import Tuned, from_secret, mounted

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
REFERENCE = {
    "name": "JAVA_TOOL_OPTIONS",
    "valueFrom": {"configMapKeyRef": {"name": "m", "key": "k"}},
}
JAVA = ["java", "-jar", "app.jar"]


def script(line, **more):
    return {"command": ["sh", "-c", line], **more}


def file_at(mount, volume, text):
    return {
        "command": ["java", "@/etc/app/flags", "Main"],
        "maps": {"m": {"k": text, "other": "-Xmx9g"}},
        "volumes": [{"name": "v", **volume}],
        "volumeMounts": [{"name": "v", **mount}],
    }


ITEMS = {"configMap": {"name": "m", "items": [{"key": "k", "path": "flags"}]}}
PLACES = {
    "command": lambda size: {"command": ["java", f"-Xmx{size}", "Main"]},
    "args": lambda size: {"command": ["java"], "args": [f"-Xmx{size}", "Main"]},
    "args for an entrypoint": lambda size: {"image": "openjdk", "args": [f"-Xmx{size}"]},
    "shell line": lambda size: script(f"java -version && exec java -Xmx{size} Main"),
    "shell variable": lambda size: script("exec java $OPTS Main", env={"OPTS": f"-Xmx{size}"}),
    "shell default": lambda size: script(f"exec java -Xmx${{HEAP:-{size}}} Main"),
    "shell assignment": lambda size: script(f'export O="-Xmx{size} -ea"; exec java $O Main'),
    "env": lambda size: {"env": {"JAVA_TOOL_OPTIONS": f"-ea -Xmx{size} -Da=b"}},
    "env for an entrypoint": lambda size: {"env": {"ES_JAVA_OPTS": f"-Xmx{size}"}},
    "env, seen in the process": lambda size: {
        "env": {"JAVA_OPTS": f"-Xmx{size}"},
        "process": f"java -Xmx{size} Main",
    },
    "reference": lambda size: {"command": ["java", "-Xmx$(HEAP)", "Main"], "env": {"HEAP": size}},
    "reference to a number": lambda size: {"env": {"MB": size[:-1], "JAVA_OPTS": "-Xmx$(MB)m"}},
    "configMapKeyRef": lambda size: {"env": [REFERENCE], "maps": {"m": {"k": f"-Xmx{size}"}}},
    "envFrom": lambda size: {
        "envFrom": [{"configMapRef": {"name": name}, "prefix": "JAVA_"} for name in "ab"],
        "maps": {"a": {"OPTS": "-Xmx9g"}, "b": {"OPTS": f"-Xmx{size}"}},
    },
    "env over envFrom": lambda size: {
        "envFrom": [{"configMapRef": {"name": "m"}}],
        "env": {"JAVA_OPTS": f"-Xmx{size}"},
        "maps": {"m": {"JAVA_OPTS": "-Xmx9g"}},
    },
    "options file": lambda size: (
        {"image": "openjdk"} | mounted("/etc/jvm.options", f"-Xmx{size}\r\n# -Xmx9g\r\n")
    ),
    "script file": lambda size: (
        {"command": ["/bin/start.sh"]} | mounted("/bin/start.sh", f"set -e\njava -Xmx{size} Main\n")
    ),
    "items": lambda size: file_at({"mountPath": "/etc/app/"}, ITEMS, f"-Xmx{size}"),
    "projected": lambda size: file_at(
        {"mountPath": "/etc/app"}, {"projected": {"sources": [ITEMS]}}, f"-Xmx{size}"
    ),
    "subPath": lambda size: file_at(
        {"mountPath": "/etc/app/flags", "subPath": "k"}, {"configMap": {"name": "m"}}, f"-Xmx{size}"
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_the_heap_is_changed_where_it_is_set(place):
    today = Tuned(**PLACES[place]("512m"))
    assert today.baseline["heap_percent"] == 50
    assert today.after(memory=500, heap_percent=60) == Tuned(**PLACES[place]("300m")).after()
    assert "512" in str(today.after())
    assert "512" not in str(today.after(memory=500))


def test_a_variable_from_a_config_map_is_added_to_there():
    tuned = Tuned(command=JAVA, env=[REFERENCE], maps={"m": {"k": "-ea"}})
    assert tuned.changes() == {"maps": {"m": {"k": "-ea"}}}
    assert tuned.changes(heap_percent=50) == {"maps": {"m": {"k": "-ea -Xmx512m"}}}


@pytest.mark.parametrize("variable", [from_secret("JAVA_TOOL_OPTIONS"), REFERENCE])
def test_a_variable_that_cannot_be_read_is_never_overwritten(variable):
    changes = Tuned(command=JAVA, env=[variable]).changes(heap_percent=50)
    assert changes == {"env": {"_JAVA_OPTIONS": "-Xmx512m"}}


def test_an_escaped_reference_is_not_followed():
    tuned = Tuned(command=["java", "-Da=$$(X)", "Main"], env={"X": "-Xmx512m"})
    assert tuned.baseline["heap_percent"] == 25


@pytest.mark.parametrize(
    ("container", "runtime"),
    [
        ({"image": "registry.local:5000/base/eclipse-temurin:21-jre@sha256:00"}, "JVM"),
        ({"image": "gcr.io/distroless/nodejs22-debian12"}, "Node"),
        ({"image": "nginx:1.27"}, "nginx"),
        ({"process": "/sbin/tini -- /opt/java/bin/java -jar a.jar"}, "JVM"),
        ({"process": "/usr/bin/python3.12 /venv/bin/gunicorn app:app"}, "gunicorn"),
        ({"process": "nginx: master process nginx -g daemon off;"}, "nginx"),
        ({"args": ["gunicorn", "-k", "uvicorn.workers.UvicornWorker", "a:a"]}, "gunicorn"),
        ({"command": ["python", "-m", "uvicorn", "a:a"]}, "uvicorn"),
        (script("node build.js && exec nginx", image="node:20"), "nginx"),
        ({"command": ["node", "a.js"], "env": {"JAVA_OPTS": "-ea"}}, "Node"),
        ({"env": [from_secret("GOMAXPROCS")]}, "Go"),
        ({"image": "prom/node-exporter"}, None),
        ({"image": "nginx/nginx-prometheus-exporter"}, None),
        ({"command": ["/app", "--role", "node"]}, None),
        (script("cd /opt/java && chown nginx . && ./run"), None),
    ],
)
def test_the_runtime_is_recognised(container, runtime):
    tuning = Tuned(**container).tuning
    assert (tuning and tuning.runtime) == runtime


awkward = st.lists(st.sampled_from([*"{}%#'\"\\\n é$", "{% endraw %}", "{{ 1 }}", "-%}"])).map(
    "".join
)


@pytest.mark.slow
@quick
@given(before=awkward, after=awkward)
def test_the_users_text_stays_text(before, after):
    def container(size):
        return {"command": ["java", before, f"-Da={before} -Xmx{size} {after}", after]}

    tuned = Tuned(**container("1G"), memory=2048)
    assert tuned.changes() == container("1G")
    assert tuned.changes(memory=512) == container("256m")


@pytest.mark.slow
@quick
@given(before=awkward)
def test_a_flag_is_added_after_any_text(before):
    tuned = Tuned(env={"NODE_OPTIONS": f"-{before}"})
    assert tuned.after()[1] == {"NODE_OPTIONS": f"-{before}"}
    assert tuned.after(memory=400)[1] == {"NODE_OPTIONS": f"-{before} --max-old-space-size=300"}


@quick
@given(
    place=st.sampled_from(list(PLACES)),
    heap=st.integers(1, 99_999),
    memory=st.integers(16, 99_999),
)
def test_the_baseline_is_todays_text_and_within_its_range(place, heap, memory):
    container = PLACES[place](f"{heap}m")
    tuned = Tuned(**container, memory=memory)
    words = [*container.get("command", ()), *container.get("args", ())]
    variables = container["env"] if isinstance(container.get("env"), dict) else {}
    assert tuned.after() == (words, variables, container.get("maps", {}))
    setting = tuned.settings["heap_percent"]
    assert setting.low <= setting.baseline <= setting.high
