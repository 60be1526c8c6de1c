"""Writes a drafted experiment as commented YAML that a person can edit."""

import json
import re
from importlib.resources import files

import yaml
from jinja2 import Environment, StrictUndefined

from kubetrial.files.syntax.write import Dumper, as_yaml
from kubetrial.spec.objects import Object

_WIDE = 1_000_000
_PLAIN = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_NOT_TEXT = re.compile(r"y|n|yes|no|on|off|true|false|null", re.IGNORECASE)


class _PatchDumper(Dumper):
    """Quotes a template so that YAML escapes nothing within its braces.

    Each string stays on one line, as a template's output would not be indented for a block.
    """

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if _is_plain(data) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_PatchDumper.add_representer(str, _PatchDumper.represent_str)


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


def _as_yaml(value: Object) -> str:
    return as_yaml(value).removesuffix("\n")


def _as_patch(data: Object) -> str:
    """The templates for a count lose their quotes, so that they give numbers."""
    text = yaml.dump(data, Dumper=_PatchDumper, sort_keys=False, width=_WIDE).removesuffix("\n")
    counts = r'^( *(?:replicas|minReplicas|maxReplicas|averageUtilization): )"(\{\{ .+ \}\})"$'
    return re.sub(counts, r"\1\2", text, flags=re.MULTILINE)


def _inline(value: object) -> str:
    """YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return value if isinstance(value, str) and _is_plain(value) else json.dumps(value)


def _is_plain(text: str) -> bool:
    """Whether every reader takes it for text without quotes."""
    return bool(_PLAIN.fullmatch(text)) and not _NOT_TEXT.fullmatch(text)
