"""Writes a drafted experiment as commented YAML that a person can edit."""

import json
import re
from importlib.resources import files

import yaml
from jinja2 import Environment, StrictUndefined

from kubetrial.spec.objects import Object

_WIDE = 1_000_000
_PLAIN = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_NOT_TEXT = re.compile(r"y|n|yes|no|on|off|true|false|null", re.IGNORECASE)


class _Dumper(yaml.SafeDumper):
    """Quotes whatever any reader might take for other than text, and keeps scripts in blocks."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        plain = _PLAIN.fullmatch(text) and not _NOT_TEXT.fullmatch(text)
        style = None if plain else "|" if "\n" in text else "'" if "\\" in text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


class _PatchDumper(_Dumper):
    """Keeps each string on one line, as a template's output would not be indented for a block."""

    def represent_text(self, text: str) -> yaml.Node:
        node = super().represent_text(text)
        return self.represent_scalar(node.tag, text, '"') if re.search(r"[\n\\]", text) else node


for _dumper in (_Dumper, _PatchDumper):
    _dumper.add_representer(str, _dumper.represent_text)


def render(**context: object) -> str:
    """The file has Jinja2 templates of its own, so ours are written `<< >>` and `<% %>`."""
    environment = Environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"yaml": _as_yaml, "patch": _as_patch, "inline": _inline}
    environment.filters["line"] = lambda text: " ".join(text.split())
    source = files(__package__).joinpath("experiment.yaml.jinja").read_text()
    return environment.from_string(source).render(context)


def _as_yaml(value: Object, dumper: type[_Dumper] = _Dumper) -> str:
    return yaml.dump(value, Dumper=dumper, sort_keys=False, width=_WIDE).removesuffix("\n")


def _as_patch(data: Object) -> str:
    """The templates for a count lose their quotes, so that they give numbers."""
    counts = r'^( *(?:replicas|minReplicas|averageUtilization): )"(\{\{ values\.\w+ \}\})"$'
    return re.sub(counts, r"\1\2", _as_yaml(data, _PatchDumper), flags=re.MULTILINE)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and not _NOT_TEXT.fullmatch(value):
        return value
    return json.dumps(value)
