"""Finds the modules that a k6 script imports and the files that it opens.

The load's pod cannot reach other hosts. So a module that is imported from a URL is downloaded
here, as k6 would do, and the import is changed to the copy that goes along.
"""

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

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

_DOWNLOAD_SECONDS = 20
_DOWNLOADS = "kubetrial-downloads"
_NOT_IN_THE_IMAGE = re.compile(r"k6/(x/.*|(experimental/)?browser)")
_PROTO_IMPORT = re.compile(rb"""^\s*import\s+(?:public\s+|weak\s+)?["']([^"'\n]+)""", re.MULTILINE)
_FUNCTIONS = ("function_declaration", "function_expression", "arrow_function", "method_definition")
_MAY_NOT_RUN = ("try_statement", "if_statement", "ternary_expression", "binary_expression")
_DEEPEST_PATH = 50


@dataclass(frozen=True)
class _Module:
    """A module's place among the load's files, and its URL if it comes from one."""

    path: Path
    url: str = ""

    def at(self, node: Node) -> str:
        return f"{self.url or self.path}:{node.start_point.row + 1}"


def read_script(name: str, variables: Mapping[str, str], *, own_image: bool = False) -> Script:
    """`variables` are the load's. With `own_image`, any of k6's extensions may be imported."""
    return _Reader(ScriptFiles(name), variables, own_image).read()


class _Reader:
    """Walks a script's modules, and then works out which files they open."""

    def __init__(self, files: ScriptFiles, variables: Mapping[str, str], own_image: bool) -> None:
        self._files, self._variables, self._own_image = files, variables, own_image
        self._parser = Parser(Language(tree_sitter_typescript.language_typescript()))
        self._assignments = Assignments()
        self._pending = [_Module(files.entry)]
        self._calls: list[tuple[_Module, Node]] = []
        self._openers = {"open", "loadProtoset"}

    def read(self) -> Script:
        while self._pending:
            module = self._pending.pop()
            if module.path not in self._files.contents:
                self._read_module(module)
        for module, call in self._calls:
            if _name_of(call.child_by_field_name("function")) in self._openers:
                self._add_opened(module, call)
            elif _name_of(call.child_by_field_name("function")) == "load":
                self._add_protos(module, call)
        return self._files.script()

    def _read_module(self, module: _Module) -> None:
        source = self._files.add(module.path, _download(module.url) if module.url else None)
        nodes = list(_descendants(self._parser.parse(source).root_node))
        if module.path == self._files.entry and not any(map(_is_export, nodes)):
            raise InputError(
                f"{module.path} is not a k6 script, as it exports no function; give a JavaScript "
                "or TypeScript file with `export default function`, or one request with --path"
            )
        for node in reversed(nodes):  # from the end, so that a change moves no later position
            self._note_assignment(node)
            if node.type == "call_expression":
                self._calls.append((module, node))
            specifier = _specifier_of(node)
            if specifier is not None and (local := self._follow_import(module, specifier)):
                start, end = specifier.start_byte + 1, specifier.end_byte - 1
                source = source[:start] + local.encode() + source[end:]
        self._files.add(module.path, source)

    def _follow_import(self, module: _Module, node: Node) -> str | None:
        """Queue what is imported. For a download, the path by which to import it instead."""
        specifier = _text(node)[1:-1]
        if specifier == "k6" or specifier.startswith("k6/"):
            if _NOT_IN_THE_IMAGE.fullmatch(specifier) and not self._own_image:
                raise InputError(
                    f"{module.at(node)}: k6's image lacks what {specifier} needs; "
                    "pass an image that has it with --load-image"
                )
        elif specifier.startswith("https://") or (module.url and specifier.startswith((".", "/"))):
            url = urljoin(module.url, specifier)
            name = hashlib.sha256(url.encode()).hexdigest()[:8] + "-" + urlsplit(url).path[-60:]
            path = self._files.entry.parent / _DOWNLOADS / re.sub(r"[^\w.-]", "_", name)
            self._pending.append(_Module(path, url))
            return f"./{os.path.relpath(path, module.path.parent)}"
        elif specifier.startswith("."):
            path = scripts.normalised(module.path.parent / specifier)
            if scripts.is_file(path):
                self._pending.append(_Module(path))
            elif _is_sure_to_run(node):
                raise InputError(f"{module.at(node)}: there is no file {specifier}; check the path")
        elif not (self._own_image and specifier.startswith("/")) and _is_sure_to_run(node):
            raise InputError(
                f"{module.at(node)}: {specifier} cannot go along with the script; import it by a "
                "relative path or an https URL, or bundle it into the script"
            )
        return None

    def _add_opened(self, module: _Module, call: Node) -> None:
        for argument in _arguments(call)[:1]:
            patterns = self._assignments.patterns(self._term(argument))
            matches = self._files.add_matches(patterns, self._folders(module))
            is_in_image = self._own_image and _text(argument)[1:].startswith("/")
            is_needed = argument.type == "string" and _is_sure_to_run(call) and not is_in_image
            if is_needed and not matches:
                raise InputError(
                    f"{module.at(call)}: {_text(argument)} is not a file that can go along with "
                    "the script; check the path, which must be relative"
                )

    def _add_protos(self, module: _Module, call: Node) -> None:
        """A gRPC client's `load` takes the folders to look in, and then the files."""
        terms = [self._assignments.patterns(self._term(node)) for node in _arguments(call)]
        pending = [name for names in terms[1:] for name in names if name.endswith(".proto")]
        folders = [
            folder / given
            for folder in (self._folders(module) if pending else ())
            for given in (".", *terms[0])
            if not given.startswith("/")
        ]
        seen = set(pending)
        while pending:
            for path in self._files.add_matches([pending.pop()], folders):
                imported = _PROTO_IMPORT.findall(self._files.contents[path])
                names = {glob.escape(name.decode(errors="replace")) for name in imported}
                pending += names - seen
                seen |= names

    def _folders(self, module: _Module) -> set[Path]:
        """k6 opens a path from the module that is being loaded, which may be the caller."""
        return set() if module.url else {module.path.parent, self._files.entry.parent}

    def _note_assignment(self, node: Node) -> None:
        field, assignments = node.child_by_field_name, self._assignments
        if node.type in ("variable_declarator", "pair", "required_parameter"):
            name, value = field("name") or field("key") or field("pattern"), field("value")
            if value and value.type in _FUNCTIONS:
                assignments.declare(_name_of(name), _parameters(value))
            elif value:
                assignments.assign(_name_of(name), self._term(value))
        elif node.type in ("assignment_expression", "for_in_statement"):
            assignments.assign(_name_of(field("left")), self._term(field("right")))
        elif node.type in _FUNCTIONS and field("name"):
            assignments.declare(_name_of(field("name")), _parameters(node))
        elif node.type == "import_specifier" and _name_of(field("name")) == "open":
            self._openers.add(_name_of(field("alias") or field("name")))
        elif node.type == "call_expression" and (function := field("function")):
            arguments = _arguments(node)
            assignments.call(_name_of(function), map(self._term, arguments))
            if arguments and arguments[0].type in _FUNCTIONS:  # as in `names.map((name) => ...)`
                for item in _parameters(arguments[0])[:1]:
                    assignments.assign(item, self._term(function.child_by_field_name("object")))

    def _term(self, node: Node | None, depth: int = 0) -> PathTerm:
        """What paths an expression may come to."""
        if node is None or depth > _DEEPEST_PATH:
            return UNKNOWN

        def terms(*fields: str) -> tuple[PathTerm, ...]:
            parts = map(node.child_by_field_name, fields) if fields else _children(node)
            return tuple(self._term(part, depth + 1) for part in parts)

        match node.type:
            case "string_fragment":
                return glob.escape(_text(node))
            case "string" | "template_string" | "template_substitution":
                return Joined(terms())
            case "binary_expression" if _text(node.child_by_field_name("operator")) == "+":
                return Joined(terms("left", "right"))
            case "binary_expression" | "array" | "object" | "parenthesized_expression":
                return Either(terms())
            case "ternary_expression":
                return Either(terms("consequence", "alternative"))
            case "pair":
                return Either(terms("value"))
            case "member_expression" if _name_of(node.child_by_field_name("object")) == "__ENV":
                value = self._variables.get(_name_of(node))
                return NOTHING if value is None else glob.escape(value)
            case "identifier" | "member_expression":
                return Named(_name_of(node))
            case "subscript_expression":
                return Either(terms("object"))
            case "call_expression" if _name_of(node.child_by_field_name("function")) == "resolve":
                return Either(tuple(self._term(each, depth + 1) for each in _arguments(node)))
        return UNKNOWN


def _download(url: str) -> bytes:
    content = b""
    try:
        with httpx.stream("GET", url, timeout=_DOWNLOAD_SECONDS, follow_redirects=True) as reply:
            problem = "" if reply.is_success else f"status {reply.status_code}"
            for chunk in () if problem else reply.iter_bytes():
                content += chunk
                if len(content) > scripts.MAX_BYTES:
                    raise scripts.too_large(url)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = str(error) or type(error).__name__
    if problem:
        raise InputError(
            f"the script imports {url}, which could not be downloaded ({problem}); "
            "save it beside the script, and import it by a relative path"
        )
    return content


def _descendants(root: Node) -> Iterator[Node]:
    """In the order of the text. A bundled library nests too deeply for recursion."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def _specifier_of(node: Node) -> Node | None:
    """The string that names a module, if the node imports one."""
    if node.type in ("import_statement", "export_statement"):
        is_only_types = any(child.type == "type" for child in node.children)
        return None if is_only_types else node.child_by_field_name("source")
    if node.type == "call_expression" and _text(node.child_by_field_name("function")) == "require":
        return next((each for each in _arguments(node) if each.type == "string"), None)
    return None


def _is_export(node: Node) -> bool:
    is_name = node.type in ("identifier", "property_identifier")
    return node.type == "export_statement" or (is_name and _text(node) == "exports")


def _is_sure_to_run(node: Node) -> bool:
    """A script may well name a file that is only there in some of its uses."""
    ancestor = node.parent
    while ancestor and ancestor.type not in (*_MAY_NOT_RUN, *_FUNCTIONS, "switch_statement"):
        ancestor = ancestor.parent
    return ancestor is None


def _text(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="replace")


def _name_of(node: Node | None) -> str:
    """A variable's name, or the last part of one such as `fs.open`."""
    if node and node.type == "member_expression":
        node = node.child_by_field_name("property")
    return _text(node) if node and node.child_count == 0 else ""


def _children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def _arguments(call: Node) -> list[Node]:
    return _children(call.child_by_field_name("arguments"))


def _parameters(function: Node) -> list[str]:
    if single := function.child_by_field_name("parameter"):
        return [_name_of(single)]
    declared = _children(function.child_by_field_name("parameters"))
    return [_name_of(parameter.child_by_field_name("pattern")) for parameter in declared]
