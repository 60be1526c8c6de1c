"""Helm 3 and 4, through the `helm` program.

Charts are installed as real releases, so hooks and lookups work, and labelled as ours. Helm is not
asked to wait: we watch the pods ourselves, and so learn of a crash in seconds.
"""

import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kubetrial.errors import InputError, KubetrialError
from kubetrial.files.syntax import SizeLimits, parse
from kubetrial.files.templates import HelmSetting
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.labels import OWNER
from kubetrial.redaction import tail
from kubetrial.spec import SetupTask
from kubetrial.spec.objects import Object
from kubetrial.waiting import Stop, backoff

log = logging.getLogger(__name__)

_ARCHIVES = {name: f"https://charts.helm.sh/{name}" for name in ("stable", "incubator")}
_STATES = ("--deployed", "--failed", "--pending", "--superseded", "--uninstalled", "--uninstalling")
_COMMAND_TIMEOUT = 300
_MOST_VALUES = 2_000_000  # a chart may bring megabytes of CustomResourceDefinitions


class HelmError(KubetrialError):
    """Helm reported an error."""


@dataclass(frozen=True)
class HelmRelease:
    """The objects of an installed release."""

    resources: list[Object]
    hooks: list[Object]


@dataclass(frozen=True)
class HelmValues:
    """The values that a chart is given, as files and as single settings."""

    files: Sequence[str]
    """The text of each file of values."""
    settings: Sequence[HelmSetting]


def chart_source(task: SetupTask) -> list[str]:
    """The arguments that name a chart that is not a local path."""
    chart, repository = task.helm_chart, task.helm_repository
    prefix, _, rest = chart.partition("/")
    if repository.startswith("oci://"):
        chart, repository = f"{repository.rstrip('/')}/{chart}", ""
    elif prefix in _ARCHIVES or (repository and rest and "://" not in chart):
        chart, repository = rest, repository or _ARCHIVES[prefix]
    options = {"--repo": repository, "--version": task.helm_chart_version}
    return [*(f"{flag}={value}" for flag, value in options.items() if value), "--", chart]


@dataclass(frozen=True)
class Helm:
    """Runs the `helm` program against one cluster."""

    kubeconfig: Kubeconfig
    stop: Stop

    def fetch(self, task: SetupTask, directory: str, cache: Path) -> Path:
        """A chart on disk, downloaded once for all trials."""
        local = Path(directory, task.helm_chart).expanduser()
        if not task.helm_repository and (local.is_file() or (local / "Chart.yaml").is_file()):
            return local
        if task.helm_chart.startswith((".", "/", "~")):
            raise InputError(f"setup task {task.name}: there is no chart at {local}")
        folder = Path(tempfile.mkdtemp(dir=cache))
        try:
            self._pull(f"--destination={folder}", *chart_source(task))
        except HelmError as error:
            raise InputError(
                f"setup task {task.name}: cannot fetch chart {task.helm_chart}: {error}"
            ) from error
        return next(folder.glob("*.tgz"))

    def exists(self, name: str, namespace: str, owner: str | None = None) -> bool:
        """Whether there is such a release in any state, and if `owner` is given, one of theirs."""
        selector = [f"--selector={OWNER}={owner}"] if owner else []
        listed = self._run("list", "-n", namespace, "--short", "--max=0", *_STATES, *selector)
        return name in listed.split()

    def template(self, name: str, namespace: str, chart: Path, values: HelmValues) -> list[Object]:
        """What a chart would create, rendered as it would be for this cluster."""

        def render(*options: str) -> list[Object]:
            arguments = ("template", "-n", namespace, "--include-crds", *options)
            return documents(self._run_with(values, *arguments, "--", name, str(chart)))

        try:
            return render("--dry-run=server")
        except HelmError as error:
            if "no matches for kind" not in str(error):
                raise
        # Helm 4 checks the kinds with the server, though a dry run installs no definitions.
        log.debug("chart %s uses kinds that are yet to be defined; rendering it offline", chart)
        api = Api.connect(self.kubeconfig).but(stop=self.stop)
        version = api.call("GET", "/version")["gitVersion"]
        served = ",".join(api.versions())
        return render("--dry-run=client", f"--kube-version={version}", f"--api-versions={served}")

    def install(
        self,
        name: str,
        namespace: str,
        chart: Path,
        values: HelmValues,
        owner: str,
        *,
        upgrade: bool,
    ) -> HelmRelease:
        command = ["install"]
        if upgrade:
            command = ["upgrade", "--reset-values"]
            if not self._run("version", "--short").startswith("v3"):
                command.append("--force-conflicts")  # over fields that our own patches changed
        options = ("-n", namespace, f"--labels={OWNER}={owner}", "--output=json")
        return _release(self._run_with(values, *command, *options, "--", name, str(chart)))

    def status(self, name: str, namespace: str) -> HelmRelease:
        return _release(self._run("status", "-n", namespace, "--output=json", "--", name))

    def uninstall(self, name: str, namespace: str) -> None:
        arguments = ("uninstall", "-n", namespace, "--ignore-not-found")
        try:
            self._run(*arguments, "--timeout=60s", "--", name)
        except HelmError:
            self._run(*arguments, "--no-hooks", "--", name)  # a broken hook must not keep it alive

    def _pull(self, *arguments: str) -> None:
        """As Docker does, allow a registry on this machine to do without TLS."""
        try:
            self._run("pull", *arguments)
        except HelmError:
            if not re.match(r"oci://(localhost|127\.0\.0\.1)[:/]", arguments[-1]):
                raise
            self._run("pull", "--plain-http", *arguments)

    def _run_with(self, values: HelmValues, command: str, *arguments: str) -> str:
        with tempfile.TemporaryDirectory(prefix="kubetrial-") as folder:
            options = []
            for index, text in enumerate(values.files):
                Path(folder, f"{index}.yaml").write_text(text)
                options.append(f"--values={folder}/{index}.yaml")
            return self._run(command, *options, *map(_option, values.settings), *arguments)

    def _run(self, *arguments: str) -> str:
        if not (program := shutil.which("helm")):
            raise InputError("this experiment installs a chart, so put `helm` (3.13+) on PATH")
        log.debug("helm %s", " ".join(a for a in arguments if not a.startswith("--set")))
        environment = dict(os.environ)
        if not self.kubeconfig.in_cluster:
            paths = (Path(p).expanduser() for p in self.kubeconfig.paths.split(os.pathsep) if p)
            environment["KUBECONFIG"] = os.pathsep.join(map(str, paths))
            environment["HELM_KUBECONTEXT"] = self.kubeconfig.context
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            process = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env=environment,
                start_new_session=True,  # Ctrl-C is ours to handle
            )
            try:
                for _ in backoff(self.stop, _COMMAND_TIMEOUT, first=0.02, longest=0.05):
                    if process.poll() is not None:
                        break
            finally:
                process.kill()
                process.wait()
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                said = tail(errors.read()).strip().removeprefix("Error: ")
                raise HelmError(said or f"helm {arguments[0]} did not end in {_COMMAND_TIMEOUT} s")
            return output.read()


def documents(text: str) -> list[Object]:
    """The objects in a stream of manifests, read as kubectl reads them. Raises `TreeError`."""
    roots, _ = parse(text, SizeLimits(_MOST_VALUES))
    found = [root.plain() for root in roots if "kind" in root.fields]
    return [obj for item in found for obj in (item["items"] if item["kind"] == "List" else [item])]


def _option(setting: HelmSetting) -> str:
    """A comma in a value is text, except in Helm's own `{a,b}` lists or when already escaped."""
    value = setting.value
    if not (value.startswith("{") and value.endswith("}")):
        value = value.replace("\\,", ",").replace(",", "\\,")
    return f"{'--set-string' if setting.force_string else '--set'}={setting.name}={value}"


def _release(output: str) -> HelmRelease:
    release = json.loads(output[output.index("{") :])
    hooks = [obj for hook in release.get("hooks") or () for obj in documents(hook["manifest"])]
    return HelmRelease(documents(release.get("manifest", "")), hooks)
