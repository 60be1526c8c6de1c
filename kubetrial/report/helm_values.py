"""A trial's `--set` options as the file of values that means the same to Helm."""

import re
from collections.abc import Iterable
from typing import Any

from kubetrial.files.templates import HelmSetting
from kubetrial.spec.objects import Object

_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[(\d+)\]")
_WORDS = {"true": True, "false": False, "null": None}


def as_values(settings: Iterable[HelmSetting]) -> Object:
    values: Object = {}
    for setting in settings:
        path = [
            _unescaped(key) if key else int(index) for key, index in _STEP.findall(setting.name)
        ]
        values = _with(values, path, _value(setting))
    return values


def _with(parent: Any, path: list[str | int], value: Any) -> Any:
    if not path:
        return value
    step, *rest = path
    if isinstance(step, str):
        mapping = parent if isinstance(parent, dict) else {}
        return mapping | {step: _with(mapping.get(step), rest, value)}
    items = list(parent) if isinstance(parent, list) else []
    items += [None] * (step + 1 - len(items))
    items[step] = _with(items[step], rest, value)
    return items


def _value(setting: HelmSetting) -> Any:
    text = setting.value
    if text.startswith("{") and text.endswith("}"):
        return [_typed(item, setting.force_string) for item in re.split(r"(?<!\\),", text[1:-1])]
    return _typed(text, setting.force_string)


def _typed(text: str, force_string: bool) -> Any:
    """Helm makes numbers only of whole ones without a leading zero. `1.5` stays text."""
    text = _unescaped(text)
    if force_string:
        return text
    if re.fullmatch(r"0|[1-9]\d*|[-+]\d+", text, re.ASCII) and abs(int(text)) < 2**63:
        return int(text)
    return _WORDS.get(text.lower(), text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)
