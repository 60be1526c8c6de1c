"""Load from k6: the team's own script, or one that sends a single request at a steady rate.

The script is not changed. `assets/k6-main.js` imports it, scales its scenarios for `--headroom` and
`--duration`, ends a run that cannot meet its bounds, and prints the summary.
"""

import json
import re
from pathlib import Path
from urllib.parse import quote

from kubetrial.errors import InputError
from kubetrial.loads.model import MOUNT, LoadPod, asset
from kubetrial.loads.scripts import Script, read_file
from kubetrial.workloads.endpoint import HttpEndpoint
from kubetrial.workloads.options import WorkloadOptions

IMAGE = "grafana/k6:1.2.3"
MODULES = (".js", ".ts", ".mjs", ".cjs")
METRICS = (
    "p95_ms",
    "errors_percent",
    "requests_per_second",
    "thresholds_failed",
    "dropped_percent",
)


def pod(script: Script, variables: dict[str, str]) -> LoadPod:
    """Our files go beside the script, as k6 may resolve paths from the module that it was given."""
    folder = script.entry.parent
    main = asset("k6-main.js").replace(b"'./SCRIPT'", json.dumps(f"./{script.entry.name}").encode())
    ours = {(folder / "kubetrial.js").as_posix(): main, "kubetrial.sh": asset("k6.sh")}
    ours[(folder / "kubetrial-bounds.js").as_posix()] = asset("k6-bounds.js")
    command = ["sh", f"{MOUNT}/kubetrial.sh"]
    return LoadPod(IMAGE, command, {**script.files, **ours}, folder.as_posix(), variables)


def request(endpoint: HttpEndpoint, options: WorkloadOptions) -> tuple[Script, dict[str, str]]:
    """The script that sends one request over and over, and the variables that describe it."""
    files = {"request.js": asset("k6-request.js"), "body": _body(options.body)}
    variables = {"URL": endpoint.url, "METHOD": options.http_method}
    headers = [f"Host: {quote(endpoint.host, safe=':')}"] if endpoint.host else []
    if _is_json(files["body"]):
        headers.append("Content-Type: application/json")
    for number, header in enumerate([*headers, *options.header], 1):
        if not re.fullmatch(r"[\w!#%&'*+.^`|~-]+:[^\r\n]*", header):
            raise InputError("--header takes `Name: value` on one line, as curl's does")
        variables[f"HEADER_{number}"] = header
    return Script(Path("request.js"), files, frozenset()), variables


def _body(given: str | None) -> bytes:
    """As for curl, `@FILE` names a file."""
    if not (given or "").startswith("@"):
        return (given or "").encode()
    return read_file(Path(str(given)[1:]))


def _is_json(body: bytes) -> bool:
    return body.lstrip().startswith((b"{", b"["))
