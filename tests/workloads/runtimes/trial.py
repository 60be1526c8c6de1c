"""Renders a tuning as a trial does: as a patch, through the product's own Jinja2 sandbox."""

import copy
import json
import shlex

from kubetrial.files.templates.jinja import compile_jinja
from kubetrial.workloads.runtimes import Amount, Process, find_tuning


class Tuned:
    """A container that has 1024 MiB and 2 cores today, unless it is given others.

    A live one was looked into, and showed `process` and `hidden`, unless `hidden` is None.
    """

    def __init__(
        self,
        *,
        memory=1024,
        cpu=2000,
        maps=None,
        volumes=(),
        process="",
        env=(),
        hidden=(),
        started_with=(),
        gunicorn_config=None,
        kept=False,
        seen=0,
        **spec,
    ):
        env = [{"name": k, "value": v} for k, v in env.items()] if isinstance(env, dict) else env
        limits = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
        self.spec = {"name": "app", "image": "shop/app:1", "resources": {"limits": limits}}
        self.spec |= spec | {"env": list(env)}
        self.maps = maps or {}
        live = Process(
            shlex.split(process), dict(hidden or ()), dict(started_with), gunicorn_config
        )
        self.tuning = find_tuning(
            self.spec,
            memory=Amount("values.memory", memory, kept, seen),
            cpu=Amount("values.cpu + 0", cpu, kept),
            config_maps=self.maps,
            volumes=volumes,
            process=None if hidden is None else live,
        )
        self.settings = {s.name: s for s in self.tuning.settings} if self.tuning else {}
        self.baseline = {"memory": memory, "cpu": cpu}
        self.baseline |= {name: setting.baseline for name, setting in self.settings.items()}

    def changes(self, **values):
        """The changed fields, with `env` as a mapping, and the changed ConfigMaps as `maps`."""
        changes = self.tuning.render({name: f"{{{{ values.{name} }}}}" for name in self.settings})
        patch = changes.container | ({"maps": changes.config_maps} if changes.config_maps else {})
        template = compile_jinja(json.dumps(patch, indent=1))
        rendered = json.loads(template.render({"Values": self.baseline | values}))
        if "env" in rendered:
            rendered["env"] = {entry["name"]: entry["value"] for entry in rendered["env"]}
        return rendered

    def after(self, **values):
        """The command line, the spec's variables and the ConfigMaps, once they are changed."""
        changes = self.changes(**values)
        spec = self.spec | changes
        env = {entry["name"]: entry["value"] for entry in self.spec["env"] if "value" in entry}
        maps = copy.deepcopy(self.maps)
        for name, data in changes.get("maps", {}).items():
            maps[name] |= data
        return [*spec.get("command", ()), *spec.get("args", ())], env | changes.get("env", {}), maps


def mounted(path, text):
    """The arguments for a container with this one file, from the ConfigMap `files`."""
    folder, name = path.rsplit("/", 1)
    return {
        "maps": {"files": {name: text}},
        "volumes": [{"name": "files", "configMap": {"name": "files"}}],
        "volumeMounts": [{"name": "files", "mountPath": folder}],
    }


def from_secret(name):
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": "secret", "key": "key"}}}
