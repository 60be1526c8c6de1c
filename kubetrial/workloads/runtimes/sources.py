"""Resolves a container's variables, mounted files and command line as the kubelet and a shell do.

The shell is only approximated: variables are expanded and assigned, and nothing is run.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from kubetrial.spec.objects import Object, dig
from kubetrial.workloads.runtimes.process import Process
from kubetrial.workloads.runtimes.text import Text, TextField

ConfigMaps = Mapping[str, Mapping[str, str]]

_KUBERNETES_REFERENCE = r"\$\$|\$\(([\w.-]+)\)"
_SHELL_REFERENCE = r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}"
_ASSIGNMENT = r"""(?<![^\s;&(])([A-Z_][A-Z0-9_]*)=(?:"([^"]*)"|'([^']*)'|([^\s;&|]*))"""
_SHELL = r"(\S*/)?(ba|da|a|z)?sh"
_SCRIPT = r"(?<!\S)(?:@(\S+)|(\S+\.sh))(?![^\s;])"


class Sources:
    """Holds every text that configures one container, and the places that they are written in."""

    def __init__(
        self,
        spec: Object,
        config_maps: ConfigMaps,
        volumes: Sequence[Object],
        process: Process | None,
    ) -> None:
        self._spec, self._config_maps = spec, config_maps
        self.written: dict[TextField, str] = {}
        """What each place says today."""
        self.variables: dict[str, Text] = {}
        self.places: dict[str, TextField | None] = {}
        """Where each variable is set. It is None if nothing can be added there, as in a Secret."""
        self._read_variables()
        if process:
            self._add_hidden_variables(process)
        self.files = dict(self._mounted_files(volumes))
        """The files that come from ConfigMaps, by their paths, with no comments."""

    def declared_command(self) -> Text:
        """The spec's `command` and `args`, expanded and joined by spaces."""
        words = [
            self._expand_references(self._read(TextField(field, str(index)), word))
            for field in ("command", "args")
            for index, word in enumerate(self._spec.get(field) or ())
        ]
        return self.command(words)

    def command(self, words: Sequence[Text]) -> Text:
        """A command line, with the mounted scripts and argument files that it names written out."""
        line = Text.join(words, " ")
        if any(re.fullmatch(_SHELL, word.value) for word in words):
            line = self._run_shell(Text.join([word.without_comments() for word in words], " "))
        elif words and posixpath.basename(words[0].value) == "env":
            line = self._run_shell(line)
        return line.replace(_SCRIPT, self._included_file)

    def file(self, path: str) -> Text | None:
        directory = self._spec.get("workingDir", "/")
        return self.files.get(posixpath.normpath(posixpath.join(directory, path)))

    def _read(self, place: TextField, value: str) -> Text:
        self.written[place] = value
        return Text.of(value, place)

    def _read_key(self, config_map: str, key: str) -> Text:
        return self._read(
            TextField("configMap", key, config_map), self._config_maps[config_map][key]
        )

    def _read_variables(self) -> None:
        for source in self._spec.get("envFrom") or ():
            config_map = dig(source, "configMapRef", "name")
            for key in self._config_maps.get(config_map, ()):
                self._set(source.get("prefix", "") + key, self._read_key(config_map, key))
        for variable in self._spec.get("env") or ():
            name = variable["name"]
            reference = dig(variable, "valueFrom", "configMapKeyRef", default={})
            if not variable.get("valueFrom"):
                text = self._read(TextField("env", name), variable.get("value") or "")
                self._set(name, text, expand=True)
            elif reference.get("key") in self._config_maps.get(reference.get("name"), ()):
                self._set(name, self._read_key(reference["name"], reference["key"]))
            else:
                self.variables.pop(name, None)
                self.places[name] = None

    def _add_hidden_variables(self, process: Process) -> None:
        """Those that an image, an entrypoint or a Secret sets can be read, but not changed."""
        for name, value in {**process.given, **process.started_with}.items():
            place = self.places.get(name)
            # Of the sources in `envFrom` the last one wins, which may be a Secret.
            overridden = (
                place is not None
                and place.field == "configMap"
                and any("secretRef" in source for source in self._spec.get("envFrom") or ())
                and process.given.get(name) != self.variables[name].value.replace("\n", " ")
            )
            if value and (place is None or overridden):
                self._set(name, Text.of(value))

    def _set(self, name: str, text: Text, expand: bool = False) -> None:
        self.variables[name] = self._expand_references(text) if expand else text
        self.places[name] = text.span.place if text.span else None

    def _expand_references(self, text: Text) -> Text:
        return text.replace(_KUBERNETES_REFERENCE, lambda match: self.variables.get(match[1]))

    def _run_shell(self, script: Text) -> Text:
        for match in re.finditer(_ASSIGNMENT, script.value):
            name = match[1]
            value = self._expand_shell(script.cut(*match.span(match.lastindex or 0)))
            # The real command line repeats the spec's assignments, but cannot be changed.
            if value.span or value.value != self.variables.get(name, Text()).value:
                self.variables[name] = value
            self.places[name] = None
        return self._expand_shell(script)

    def _expand_shell(self, script: Text) -> Text:
        def value(match: re.Match[str]) -> Text | None:
            name = match[1] or match[2]
            found = self.variables.get(name)
            unreadable = found is None and name in self.places
            if match[3] is not None and not unreadable and not (found and found.value):
                return script.cut(*match.span(3))
            return found

        return script.replace(_SHELL_REFERENCE, value)

    def _included_file(self, match: re.Match[str]) -> Text | None:
        content = self.file(match[1] or match[2])
        if content is None or match[1]:
            return content
        return Text.join([Text(), self._run_shell(content), Text()], "\n")

    def _mounted_files(self, volumes: Sequence[Object]) -> Iterator[tuple[str, Text]]:
        by_name = {volume["name"]: volume for volume in volumes}
        for mount in self._spec.get("volumeMounts") or ():
            for path, text in self._volume_files(by_name.get(mount["name"], {})):
                inside = posixpath.relpath(f"/{path}", f"/{mount.get('subPath', '')}")
                if not inside.startswith(".."):
                    yield posixpath.normpath(f"{mount['mountPath']}/{inside}"), text

    def _volume_files(self, volume: Object) -> Iterator[tuple[str, Text]]:
        for source in dig(volume, "projected", "sources", default=[volume]):
            config_map = dig(source, "configMap", "name")
            data = self._config_maps.get(config_map, {})
            items = dig(source, "configMap", "items") or [{"key": k, "path": k} for k in data]
            for item in items:
                if item["key"] in data:
                    yield item["path"], self._read_key(config_map, item["key"]).without_comments()
