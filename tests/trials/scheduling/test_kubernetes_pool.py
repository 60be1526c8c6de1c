"""A trial through Prefect's Kubernetes worker, with the shipped template and roles.

The test cluster has no registry and no route to this machine. So the image is this machine's Python
alone, and the pod gets its packages, and sockets to Prefect and PostgreSQL, as host paths.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.kube import Kube, eventually
from tests.trials.scheduling.pools import TOOLS, PoolWorker, own_cluster
from tests.trials.scheduling.test_forwarding import files, on_postgres, states

IMAGE = "localhost/kubetrial:1"
PYTHON = os.path.realpath(sys.executable)
PREFECT = """#!/bin/sh
socat TCP-LISTEN:4200,bind=127.0.0.1,fork UNIX-CONNECT:/relay/prefect.sock &
export PREFECT_API_URL=http://127.0.0.1:4200/api PYTHONPATH=/source:/packages HOME=/tmp
export LD_LIBRARY_PATH=/python/lib
exec /python/bin/{} -m prefect "$@"
"""


def load_image(script, folder):
    (entry := folder / "prefect").write_text(PREFECT.format(Path(PYTHON).name))
    entry.chmod(0o755)
    modules = Path(sysconfig.get_path("stdlib"), "lib-dynload").glob("*.so")
    linked = subprocess.run(["ldd", PYTHON, *modules], capture_output=True, text=True).stdout
    system = {word for word in linked.split() if word.startswith(("/lib", "/usr/lib"))}
    beside = Path(next(path for path in system if "/libc.so" in path)).parent
    system |= {str(beside / f"lib{n}") for n in ("stdc++.so.6", "pthread.so.0", "dl.so.2")}
    system |= {str(beside / f"lib{n}") for n in ("rt.so.1", "resolv.so.2", "util.so.1")}
    libraries = (path for path in system if Path(path).exists())
    script("image", IMAGE, f"{entry}=/usr/bin/prefect", shutil.which("socat"), *libraries)


def mount(prefect, pool, paths):
    url = f"{prefect.url}/api/work_pools/{pool}"
    auth = tuple(prefect.password.split(":"))
    template = httpx.get(url, auth=auth, trust_env=False, timeout=60).json()["base_job_template"]
    pod = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
    named = {f"v{index}": pair for index, pair in enumerate(paths.items())}
    pod["volumes"] = [{"name": n, "hostPath": {"path": str(p)}} for n, (_, p) in named.items()]
    mounts = [{"name": n, "mountPath": at, "readOnly": True} for n, (at, _) in named.items()]
    pod["containers"][0]["volumeMounts"] = mounts
    body = {"base_job_template": template}
    httpx.patch(url, auth=auth, json=body, trust_env=False, timeout=60).raise_for_status()


@contextmanager
def relay(prefect, folder):
    folder.mkdir(mode=0o755)
    listen = f"UNIX-LISTEN:{folder}/prefect.sock,fork,mode=666"
    with subprocess.Popen(["socat", listen, prefect.url.replace("http://", "TCP:")]) as process:
        try:
            yield folder
        finally:
            process.kill()


def as_the_worker(own, path):
    config = yaml.safe_load(Path(own.kubeconfig).read_text())
    config["users"][0]["user"] = {"token": own("create", "token", "kubetrial-worker").strip()}
    path.write_text(json.dumps(config))
    return str(path)


@pytest.mark.long
@on_postgres
def test_a_trial_runs_in_a_pod_of_a_kubernetes_pool(prefect, postgres, url, tmp_path, monkeypatch):
    pool = f"test-{secrets.token_hex(4)}"
    with (
        tempfile.TemporaryDirectory() as folder,
        own_cluster(state := Path(folder, "c")) as script,
        relay(prefect, Path(folder, "relay")) as sockets,
    ):
        monkeypatch.setenv("KUBETRIAL_STORE", url)
        monkeypatch.setenv("KUBECONFIG", kubeconfig := str(state / "kubeconfig"))
        load_image(script, tmp_path)
        kube, own = Kube.create(kubeconfig), Kube(kubeconfig, "kubetrial")
        kube.apply(m.workload(), m.service())
        arguments = files(tmp_path, m.experiment(kube.namespace, (5,), name=pool), pool)

        own("apply", "-f", "-", stdin=kubetrial("pool", "--print", "rbac.yaml").stdout)
        own("create", "secret", "generic", "kubetrial", f"--from-literal=KUBETRIAL_STORE={url}")
        roles = kubetrial("rbac", arguments[1], "--service-account", "kubetrial:kubetrial").stdout
        kube("apply", "-f", "-", stdin=roles)
        before = kube.snapshot()
        kubetrial("pool", pool, "--image", IMAGE)
        paths = {"/python": sys.base_prefix, "/packages": sysconfig.get_path("platlib")}
        paths |= {"/source": TOOLS.parent, "/relay": sockets, postgres: postgres}
        mount(prefect, pool, paths)
        settings = {
            "KUBECONFIG": as_the_worker(own, tmp_path / "worker"),
            "PREFECT_INTEGRATIONS_KUBERNETES_OBSERVER_NAMESPACES": "kubetrial",
        }
        with PoolWorker(prefect, pool, "kubernetes", tmp_path, **settings):
            try:
                kubetrial(*arguments)
            finally:
                print(own("describe", "pods"), own("logs", "-l", "job-name", "--tail=60"))
            eventually(lambda: states(prefect, pool) == ["COMPLETED"])

        assert [(t["attempt"], t["values"]) for t in trials(pool)] == [(1, {"served": 5})]
        assert len(own.list("jobs")) == 1
        kube.assert_back_to(before)
