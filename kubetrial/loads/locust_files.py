"""Finds the modules that a Locust file imports, the files that it reads, and what it lacks."""

import ast
import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.loads import scripts
from kubetrial.loads.scripts import (
    NOTHING,
    UNKNOWN,
    Assignments,
    Either,
    Joined,
    Named,
    PathTerm,
    Script,
    ScriptFiles,
)

IMAGE = "locustio/locust:2.40.4"
_IN_THE_IMAGE = frozenset(
    "bidict blinker brotli certifi charset_normalizer click configargparse engineio flask "  # noqa: SIM905
    "flask_cors flask_login gevent geventhttpclient greenlet h11 idna iniconfig itsdangerous "
    "jinja2 locust locust_cloud markupsafe msgpack packaging platformdirs pluggy psutil pygments "
    "pytest requests setuptools simple_websocket socketio urllib3 websocket werkzeug wsproto zmq "
    "zope".split()
)
"""The packages that Locust itself depends on."""
_READS = re.compile(r"open|read|load|parse", re.IGNORECASE)
"""The names of functions that take a path, such as `read_csv`, `load_dotenv` or `CSVReader`."""
_KEEPS_A_PATH = ("Path", "join", "joinpath", "str", "fspath", "abspath", "realpath", "normpath")
_KEEPS_ITS_ARGUMENT = ("choice", "sorted", "list", "cycle")
_DEEPEST_PATH = 50


@dataclass(frozen=True)
class LocustFile:
    """A Locust file with all that it needs."""

    script: Script
    has_shape: bool
    """Whether a `LoadTestShape` sets the number of users."""


def read_script(name: str, variables: Mapping[str, str], *, own_image: bool = False) -> LocustFile:
    """`variables` are the load's. With `own_image`, any package may be imported."""
    return _Reader(ScriptFiles(name), variables).read(own_image)


class _Reader:
    """Walks a Locust file's modules, and then works out which files they read."""

    def __init__(self, files: ScriptFiles, variables: Mapping[str, str]) -> None:
        self._files, self._variables = files, variables
        self._folder = files.entry.parent
        self._assignments = Assignments()
        self._pending = [files.entry]
        self._module = files.entry
        self._read_paths: list[PathTerm] = ["locust.conf"]
        self._packages: dict[str, str] = {}
        """Where each package that is not among the files is first imported."""
        self._has_shape = False

    def read(self, own_image: bool) -> LocustFile:
        while self._pending:
            self._module = self._pending.pop()
            if self._module not in self._files.contents:
                self._read_module()
        if not any(package.startswith("locust") for package in self._packages):
            raise InputError(
                f"{self._files.entry} is not a Locust file, as it never imports locust; "
                "give a Python file that has a User class, or one request with --path"
            )
        missing = sorted(self._packages.keys() - _IN_THE_IMAGE - sys.stdlib_module_names)
        if missing and not own_image:
            raise InputError(
                f"{self._packages[missing[0]]}: Locust's image has no {', '.join(missing)}; build "
                f"an image `FROM {IMAGE}` that runs `pip install` for the file's requirements, "
                "and pass it with --load-image"
            )
        patterns = self._assignments.patterns(Either(tuple(self._read_paths)))
        self._files.add_matches(patterns, [self._folder])
        return LocustFile(self._files.script(), self._has_shape)

    def _read_module(self) -> None:
        try:
            tree = ast.parse(self._files.add(self._module))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", "too deep")
            raise InputError(
                f"{self._module}:{line}: this is not Python ({problem}); correct it"
            ) from None
        optional = set(_optional_imports(tree))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._follow_import(node, is_optional=node in optional)
            elif isinstance(node, ast.Call):
                self._note_call(node)
            else:
                self._note_assignment(node)

    def _follow_import(self, node: ast.Import | ast.ImportFrom, *, is_optional: bool) -> None:
        level, parent = (node.level, node.module) if isinstance(node, ast.ImportFrom) else (0, "")
        # Locust puts the file's folder on the path, and a file may add the one above it.
        starts = [self._folder, self._folder.parent]
        if level:
            starts = [scripts.normalised(self._module.parent / ("../" * (level - 1)))]
        for alias in node.names:
            parts = [*filter(None, (parent or "").split(".")), *alias.name.split(".")]
            is_installed = not level and parts[0] in _IN_THE_IMAGE | sys.stdlib_module_names
            candidates = (_modules_named(parts, start) for start in starts[: 2 - is_installed])
            if modules := next(filter(None, candidates), []):
                self._pending += modules
            elif not (level or is_optional):
                self._packages.setdefault(parts[0], f"{self._module}:{node.lineno}")

    def _note_call(self, call: ast.Call) -> None:
        name, arguments = _name_of(call.func), [self._term(each) for each in call.args]
        self._assignments.call(name, arguments)
        for keyword in call.keywords:
            self._assignments.assign(keyword.arg or "", self._term(keyword.value))
            if keyword.arg in ("cert", "verify") or _takes_path_by(name, keyword):
                self._read_paths.append(self._term(keyword.value))
        if not _READS.search(name) or _is_for_writing(call):
            return
        if isinstance(call.func, ast.Attribute) and name in ("open", "read_text", "read_bytes"):
            self._read_paths.append(self._term(call.func.value))
        self._read_paths += arguments[:1]

    def _note_assignment(self, node: ast.AST) -> None:
        assignments = self._assignments
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    assignments.assign(_name_of(target), self._term(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                assignments.assign(_name_of(target), self._term(value))
            case ast.For(target=target, iter=items) | ast.comprehension(target=target, iter=items):
                assignments.assign(_name_of(target), self._term(items))
            case ast.FunctionDef(name=name, args=declared):
                assignments.declare(name, _parameters(node))
                for parameter, default in zip(
                    reversed(declared.args), reversed(declared.defaults), strict=False
                ):
                    assignments.assign(parameter.arg, self._term(default))
            case ast.ClassDef(name=name, bases=bases, body=body):
                self._has_shape |= "LoadTestShape" in map(_name_of, bases)
                for method in body:
                    if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                        assignments.declare(name, _parameters(method))

    def _term(self, node: ast.expr, depth: int = 0) -> PathTerm:
        """What paths an expression may come to, from the Locust file's folder."""
        if depth > _DEEPEST_PATH:
            return UNKNOWN

        def terms(*parts: ast.expr) -> tuple[PathTerm, ...]:
            return tuple(self._term(part, depth + 1) for part in parts)

        match node:
            case ast.Constant(value=str(text)):
                return glob.escape(text)
            case ast.Name(id="__file__"):
                return glob.escape(os.path.relpath(self._module, self._folder))
            case ast.Attribute(attr="parent", value=path):
                return Joined((*terms(path), "/.."))
            case ast.Name() | ast.Attribute():
                return Named(_name_of(node))
            case ast.JoinedStr(values=parts):
                return Joined(terms(*parts))
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                return Joined(terms(left, right))
            case ast.BinOp(op=ast.Div(), left=left, right=right):
                return _path_of(terms(left, right))
            case ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str(text))):
                return re.sub(r"%\w+", UNKNOWN, glob.escape(text))
            case ast.Subscript(value=mapping, slice=key) if _name_of(mapping) == "environ":
                return self._variable(key)
            case ast.FormattedValue(value=value) | ast.Subscript(value=value):
                return Either(terms(value))
            case ast.IfExp(body=body, orelse=otherwise):
                return Either(terms(body, otherwise))
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return Either(terms(*items))
            case ast.BoolOp(values=items) | ast.Dict(values=items):
                return Either(terms(*items))
            case ast.Call():
                receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
                return self._result(node, terms(*receiver), terms(*node.args))
        return UNKNOWN

    def _result(
        self, call: ast.Call, receiver: tuple[PathTerm, ...], arguments: tuple[PathTerm, ...]
    ) -> PathTerm:
        """What a function that works on paths may return."""
        name = _name_of(call.func)
        if name in ("getenv", "get") and call.args:
            return Either((self._variable(call.args[0]), *arguments[1:]))
        if name in _KEEPS_A_PATH:
            return _path_of((*receiver, *arguments) if name == "joinpath" else arguments)
        if name in _KEEPS_ITS_ARGUMENT:
            return Either(arguments[:1])
        if name in ("resolve", "absolute"):
            return Either(receiver)
        if name in ("getcwd", "cwd"):
            return "."
        if name == "dirname":
            return _path_of((*arguments, ".."))
        if name == "with_name":
            return _path_of((*receiver, "..", *arguments))
        if name == "iterdir":
            return _path_of((*receiver, UNKNOWN))
        match call:
            case ast.Call(args=[ast.Constant(value=str(pattern))]) if name == "glob":
                return (
                    pattern
                    if receiver in ((), (Named("glob"),))
                    else _path_of((*receiver, pattern))
                )
            case ast.Call(func=ast.Attribute(attr="format", value=ast.Constant(value=str(text)))):
                return re.sub(r"\{[^}]*\}", UNKNOWN, glob.escape(text))
        return UNKNOWN

    def _variable(self, name: ast.expr) -> PathTerm:
        value = self._variables.get(str(name.value)) if isinstance(name, ast.Constant) else None
        return NOTHING if value is None else glob.escape(value)


def _path_of(segments: tuple[PathTerm, ...]) -> PathTerm:
    return Joined(tuple(part for segment in segments for part in ("/", segment))[1:])


def _modules_named(parts: list[str], start: Path) -> list[Path]:
    """The files that importing this dotted name from that folder runs."""
    modules: list[Path] = []
    for count in range(1, len(parts) + 1):
        stem = start.joinpath(*parts[:count])
        modules += filter(scripts.is_file, (stem / "__init__.py", Path(f"{stem}.py")))
    return modules


def _optional_imports(tree: ast.AST) -> Iterator[ast.AST]:
    """What is inside a `try` that handles errors or an `if`, such as one for type checkers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.If) or (isinstance(node, ast.Try) and node.handlers):
            yield from (inner for inner in ast.walk(node) if "locust" not in _imported(inner))


def _imported(node: ast.AST) -> list[str | None]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) else []


def _name_of(node: ast.expr) -> str:
    """A variable's name, or the last part of one such as `pandas.read_csv`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [each.arg for each in function.args.args if each.arg not in ("self", "cls")]


def _takes_path_by(function: str, keyword: ast.keyword) -> bool:
    return bool(_READS.search(function) and re.search("file|path", keyword.arg or ""))


def _is_for_writing(call: ast.Call) -> bool:
    modes = [*call.args, *(keyword.value for keyword in call.keywords)]
    texts = (mode.value for mode in modes if isinstance(mode, ast.Constant))
    return any(isinstance(text, str) and re.fullmatch(r"[wax][bt+]*", text) for text in texts)
