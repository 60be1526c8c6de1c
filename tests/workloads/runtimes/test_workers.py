"""The workers of gunicorn and uvicorn."""

import pytest

from tests.workloads.runtimes.trial import Tuned, from_secret, mounted


def configured(text, **more):
    command = ["gunicorn", "-c", "/conf/settings.py", "app:app"]
    return {"command": command, **mounted("/conf/settings.py", text), **more}


TUNABLE = [
    lambda n: {"command": ["gunicorn", "-w", n, "a:a"], "env": {"WEB_CONCURRENCY": "5"}},
    lambda n: {"command": ["gunicorn", f"-w{n}", "--worker-class=gthread", "a:a"]},
    lambda n: {"command": ["sh", "-c", f"wait-for -w 5 db && exec gunicorn --workers={n} a:a"]},
    lambda n: {"command": ["sh", "-c", 'gunicorn --workers "$N" a:a'], "env": {"N": n}},
    lambda n: {"env": {"GUNICORN_CMD_ARGS": f"--workers {n}", "WEB_CONCURRENCY": "5"}},
    lambda n: {"env": {"GUNICORN_WORKERS": n}},
    lambda n: {"env": {"WORKERS": n}, "process": "python /bin/gunicorn -w 12 a:a"},
    lambda n: {"env": {"WEB_CONCURRENCY": n}, "process": "gunicorn: master [a:a]"},
    lambda n: configured(f"# workers = 3\nworkers = {n}  # many\n", env={"WEB_CONCURRENCY": "5"}),
    lambda n: configured('workers = int(os.environ["N"])', env={"N": n}),
    lambda n: configured(f"workers = int(os.getenv('N', '{n}'))"),
    lambda n: {"args": ["gunicorn", "a:a"], **mounted("/app/gunicorn.conf.py", f"workers={n}")},
    lambda n: {"command": ["uvicorn", "a:a", "--workers", n], "env": {"UVICORN_WORKERS": "5"}},
    lambda n: {"env": {"UVICORN_WORKERS": n, "WEB_CONCURRENCY": "5"}},
    lambda n: {"command": ["fastapi", "run", f"--workers={n}"]},
]


@pytest.mark.parametrize("container", TUNABLE)
def test_the_workers_are_changed_where_they_take_effect(container):
    tuned = Tuned(**container("12"))
    workers = tuned.settings["workers"]
    assert (workers.low, workers.baseline, workers.high) == (1, 12, 12)
    assert (
        str(tuned.after(workers=2)) == str(tuned.after()).replace("12", "2") != str(tuned.after())
    )


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
def test_the_default_is_one_worker(server):
    tuned = Tuned(command=[server, "a:a"])
    assert tuned.settings["workers"].high == 5
    assert tuned.changes() == {"env": {"WEB_CONCURRENCY": "1"}}
    assert tuned.changes(workers=3) == {"env": {"WEB_CONCURRENCY": "3"}}


@pytest.mark.parametrize(
    "container",
    [
        configured("workers = multiprocessing.cpu_count() * 2 + 1", env={"WEB_CONCURRENCY": "5"}),
        configured("workers = 8\nif DEBUG:\n    workers = 1"),
        {"command": ["gunicorn", "-c", "/in/the/image.py", "a:a"]},
        {"command": ["sh", "-c", "gunicorn -w $(nproc) a:a"]},
        {"command": ["gunicorn", "a:a"], "env": [from_secret("WEB_CONCURRENCY")]},
        {"process": "gunicorn -w 4 a:a", "env": {"WEB_CONCURRENCY": "5"}},
        {"image": "tiangolo/uvicorn-gunicorn"},
        {"command": ["uvicorn", "--reload", "--workers=4", "a:a"]},
    ],
)
def test_workers_that_cannot_be_changed_are_left_with_a_note(container):
    tuned = Tuned(**container)
    assert (tuned.settings, tuned.changes(), len(tuned.tuning.notes)) == ({}, {}, 1)
