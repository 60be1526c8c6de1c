"""Folders of users' files, and what the real tools render from them."""

import difflib
import json
import subprocess
import textwrap

import yaml

from kubetrial.spec.objects import apply_patch


def create(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        text = textwrap.dedent(content).lstrip("\n") if is_text else yaml.safe_dump(content)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def changed_lines(before, after):
    """By file, the lines that were removed and added, without their indentation."""
    found = {}
    for name in (name for name in after if after[name] != before.get(name)):
        old, new = (files.get(name, b"").decode().splitlines() for files in (before, after))
        lines = list(difflib.unified_diff(old, new, n=0))[2:]
        found[name] = [line[0] + line[1:].strip() for line in lines if line[0] != "@"]
    return found


def rendered(*command):
    return [each for each in yaml.safe_load_all(subprocess.check_output(command)) if each]


def live(objects, kind, name="", namespace="shop"):
    """As the API server would return it, with a namespace and some defaults."""
    obj = next(o for o in objects if o["kind"] == kind and o["metadata"]["name"].startswith(name))
    obj = json.loads(json.dumps(obj))
    obj["metadata"].setdefault("namespace", namespace)
    if kind in ("Deployment", "StatefulSet"):
        obj["spec"] = {"replicas": 1, "revisionHistoryLimit": 10} | obj["spec"]
    return obj


def pair(obj, patch=None, container=None, **fields):
    """The object, and the same with a patch, or with those fields of a container."""
    if fields:
        name = container or containers(obj)[0]["name"]
        pod = {"containers": [{"name": name, **fields}]}
        patch = apply_patch(patch or {}, "merge", {"spec": {"template": {"spec": pod}}})
    return obj, apply_patch(obj, "strategic", patch)


def containers(obj):
    return obj["spec"]["template"]["spec"]["containers"]


def sized(cpu, memory):
    return {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}}
