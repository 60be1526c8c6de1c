"""Describes the public surface of whichever kubetrial is importable, and compares descriptions.

`python -m tests.compatibility.surface` prints one. It maps each subject, such as a module, a call
or a command, to its members. A member is `NAME`, then `@POSITION` if it can be passed by position,
then `=DEFAULT` if it is optional. Private class names never appear: a model that has no public name
is known by the field that leads to it.
"""

import dataclasses
import dis
import enum
import importlib
import inspect
import json
import re
import typing
from collections import defaultdict

import pydantic
from prefect import Flow
from prefect.blocks.core import Block

from tests.support.command import kubetrial

MODULES = ("kubetrial", "kubetrial.blocks", "kubetrial.flows", "kubetrial.search", "kubetrial.spec")
SEARCH_NAMES = ["Optimizer", "SearchExhausted"]
"""All that the manual shows of `kubetrial.search`."""

_MEMBER = re.compile(r"([^@=]*)(@\d+)?(=.*)?", re.DOTALL)


def describe(released=None):
    """Given a release's description, models are known by the names that they had in that."""
    return dict(_python(released)) | _commands()


def documented(released):
    """A release's description without the names that it exported but never documented."""

    def is_documented(subject):
        if subject.startswith("kubetrial.search."):
            return re.split(r"[. (]", subject)[2] in SEARCH_NAMES
        return not subject.startswith("kubetrial.flows.trial")

    kept = {subject: members for subject, members in released.items() if is_documented(subject)}
    return kept | {"kubetrial.search": SEARCH_NAMES}


def broken(released, today):
    """A line for each way in which a program written for `released` could fail on `today`."""
    problems = []
    for subject, members in released.items():
        if subject.endswith(" choices") and subject.replace(" choices", " as any text") in today:
            continue
        if subject not in today:
            problems.append(f"{subject} is gone")
            continue
        current = {_parts(member)[0]: member for member in today[subject]}
        for member in members:
            now = current.pop(_parts(member)[0], None)
            if now is None:
                problems.append(f"{subject} has lost {member}")
            elif not set(_parts(member)) - {None} <= set(_parts(now)):
                problems.append(f"{subject} had {member}, and now has {now}")
        if subject.endswith("()"):
            required = [name for name in current.values() if "=" not in name and name[0] != "*"]
            problems += [f"{subject} now requires {name}" for name in required]
    return problems


def as_text(description):
    """JSON with a line for each subject."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in description.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _parts(member):
    return _MEMBER.fullmatch(member).groups()


def _python(released):
    names = {module: importlib.import_module(module).__all__ for module in MODULES}
    public = {}
    for module, exported in names.items():
        found = importlib.import_module(module)
        present = [name for name in exported if hasattr(found, name)]
        public |= {f"{module}.{name}": getattr(found, name) for name in present}
        yield module, sorted(present)
    named = [value for path, value in public.items() if released is None or path in released]
    for path, value in public.items():
        if isinstance(value, Flow):
            yield path, [f"name={value.name}", *(n for n in ("aio", "fn") if hasattr(value, n))]
            yield f"{path}()", _arguments(value.fn)
        elif inspect.isclass(value) and not issubclass(value, enum.Enum):
            yield from _class(path, value, named)
        elif inspect.isfunction(value):
            yield f"{path}()", _arguments(value)
        elif isinstance(value, str):
            yield path, [f"value={value}"]
        elif choices := _choices(value):
            yield f"{path} choices", choices


def _class(path, cls, named):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("kubetrial")]
    methods = {n for base in ours for n in vars(base) if not n.startswith(("_", "model_"))}
    members = methods | {name for base in ours for name in _set_by_constructor(base)}
    members |= set(getattr(cls, "_fields", ()))
    if dataclasses.is_dataclass(cls):
        members |= {field.name for field in dataclasses.fields(cls)}
    if issubclass(cls, Block):
        members.add(f"slug={cls.get_block_type_slug()}")
    if issubclass(cls, Exception):
        public = ("KubetrialError", "InputError", "Exception")
        members |= {f"is {base.__name__}" for base in cls.__mro__[1:] if base.__name__ in public}
    yield path, sorted(name for name in members if not name.startswith("_"))

    if issubclass(cls, pydantic.BaseModel):
        yield from _model(path, cls, named)
    elif not issubclass(cls, Exception):
        yield f"{path}()", _arguments(cls)
    for name in sorted(methods):
        if inspect.isroutine(method := getattr(cls, name)) and callable(method):
            yield f"{path}.{name}()", _arguments(method)


def _set_by_constructor(cls):
    constructor = vars(cls).get("__init__")
    steps = dis.get_instructions(constructor) if inspect.isfunction(constructor) else ()
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def _model(path, model, named):
    model.model_rebuild()
    fields = model.model_fields
    yield f"{path}()", [name + _field_default(field) for name, field in fields.items()]
    if aliases := [f"{n}={f.alias}" for n, f in fields.items() if f.alias not in (None, n)]:
        yield f"{path} aliases", aliases
    for name, field in fields.items():
        if choices := _choices(field.annotation):
            yield f"{path}.{name} choices", choices
        elif str in _types_in(field.annotation):
            yield f"{path}.{name} as any text", []
        for part in _types_in(field.annotation):
            if inspect.isclass(part) and issubclass(part, pydantic.BaseModel):
                yield from () if part in named else _model(f"{path}.{name}", part, [*named, part])


def _field_default(field):
    if field.is_required():
        return ""
    return _default(field.get_default(call_default_factory=True, validated_data={}))


def _arguments(function):
    members = []
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            members.append("*" if parameter.kind == parameter.VAR_POSITIONAL else "**")
            continue
        place = "" if parameter.kind == parameter.KEYWORD_ONLY else f"@{position}"
        default = "" if parameter.default is parameter.empty else _default(parameter.default)
        members.append(parameter.name + place + default)
    return members


def _default(value):
    """Plain data as JSON, which spells a string and its enum alike. Other objects are `...`."""
    try:
        return "=" + json.dumps(value).replace('"', "'")
    except TypeError:
        return "=..."


def _types_in(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _types_in(argument)


def _choices(annotation):
    choices = []
    for part in _types_in(annotation):
        if typing.get_origin(part) is typing.Literal:
            choices += [getattr(choice, "value", choice) for choice in typing.get_args(part)]
        elif inspect.isclass(part) and issubclass(part, enum.Enum):
            choices += [choice.value for choice in part]
    return list(map(str, choices))


def _commands():
    """Read from the completion script, which lists every command and flag in one call."""
    script, found = kubetrial("completion", "fish").stdout, defaultdict(list)
    found["$ kubetrial"] = re.findall(r"-n __fish_use_subcommand -a '([\w-]+)'", script)
    option = r"_using_command ([\w -]+)' -([ls]) ([\w-]+)( -[rx])?(?: -a '([^']*)')?"
    for command, length, name, takes_value, choices in re.findall(option, script):
        flag = ("--" if length == "l" else "-") + name
        found[f"$ kubetrial {command}"].append(f"{flag} VALUE" if takes_value else flag)
        if choices:
            found[f"$ kubetrial {command} {flag} choices"] = choices.split()
    return dict(found)


if __name__ == "__main__":
    print(as_text(describe()), end="")
