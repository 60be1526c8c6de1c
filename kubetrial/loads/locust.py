"""Load from the team's Locust file, which runs unchanged beside `assets/locust_summary.py`."""

import ast
from collections.abc import Iterator
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.loads.model import MOUNT, LoadPod, asset
from kubetrial.loads.scripts import Script

IMAGE = "locustio/locust:2.40.4"
MODULES = (".py",)
METRICS = (
    "p95_ms",
    "errors_percent",
    "requests_per_second",
    "thresholds_failed",
    "generator_saturated",
)
DEFAULT_USERS = 20


def pod(script: Script, variables: dict[str, str]) -> LoadPod:
    ours = {"kubetrial_summary.py": asset("locust_summary.py"), "kubetrial.sh": asset("locust.sh")}
    variables = {"SCRIPT": script.entry.name, "LOCUST_USERS": str(DEFAULT_USERS)} | variables
    command, folder = ["sh", f"{MOUNT}/kubetrial.sh"], script.entry.parent.as_posix()
    return LoadPod(IMAGE, command, {**script.files, **ours}, folder, variables)


def imports(path: Path, text: str) -> Iterator[str]:
    """The files that a module's import statements may mean, and Locust's own settings."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", "too deep")
        raise InputError(f"{path}:{line}: this is not Python ({problem}); correct it") from None
    yield "locust.conf"
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = "../" * max(getattr(node, "level", 0) - 1, 0)
            for alias in node.names:
                parts = f"{getattr(node, 'module', '') or ''}.{alias.name}".strip(".").split(".")
                for stem in ("/".join(parts[: count + 1]) for count in range(len(parts))):
                    yield from (f"{start}{stem}.py", f"{start}{stem}/__init__.py")
