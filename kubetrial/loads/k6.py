"""Load from k6: the team's own script, or one that sends a single request at a steady rate.

`assets/k6.sh` warms up and runs `k6-main.js`, which imports the script, scales its scenarios for
`--headroom` and `--duration`, and ends a run that cannot meet its bounds. `k6-report.awk` then sums
up the samples.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from kubetrial.errors import InputError
from kubetrial.loads.metrics import DraftMetric, of_a_script, voiding
from kubetrial.loads.model import MOUNT, LoadPod, asset
from kubetrial.loads.scripts import Script, read_file
from kubetrial.workloads.endpoint import HttpEndpoint
from kubetrial.workloads.options import WorkloadOptions

IMAGE = "grafana/k6:1.2.3"


def metrics(options: WorkloadOptions) -> tuple[DraftMetric, ...]:
    return of_a_script(options, fell_behind=voiding("dropped_percent", 1, "%"))


def pod(script: Script, variables: dict[str, str], image: str | None = None) -> LoadPod:
    """Our modules go beside the script, as k6 may resolve paths from the one that it was given."""
    folder = script.entry.parent
    main = asset("k6-main.js").replace(b"'./SCRIPT'", json.dumps(f"./{script.entry.name}").encode())
    ours = {
        "kubetrial.sh": asset("k6.sh"),
        "kubetrial-report.awk": asset("k6-report.awk"),
        (folder / "kubetrial.js").as_posix(): main,
        (folder / "kubetrial-bounds.js").as_posix(): asset("k6-bounds.js"),
        (folder / "kubetrial-answers.js").as_posix(): asset("k6-answers.js"),
    }
    command = ["sh", f"{MOUNT}/kubetrial.sh"]
    return LoadPod(image or IMAGE, command, {**script.files, **ours}, folder.as_posix(), variables)


def request(endpoint: HttpEndpoint, options: WorkloadOptions) -> tuple[Script, dict[str, str]]:
    """The script that sends one request over and over, and the variables that describe it."""
    files = {"request.js": asset("k6-request.js"), "body": _body(options.body)}
    variables = {"URL": endpoint.url, "METHOD": options.http_method}
    headers = ["Content-Type: application/json"] if _is_json(files["body"]) else []
    variables |= header_variables(endpoint.host, [*headers, *options.header])
    return Script(Path("request.js"), files), variables


def header_variables(host: str | None, headers: Sequence[str]) -> dict[str, str]:
    """The variables from which our scripts take their headers. A later one replaces an earlier."""
    host_header = [f"Host: {quote(host, safe=':')}"] if host else []
    variables = {}
    for number, header in enumerate([*host_header, *headers], 1):
        if not re.fullmatch(r"[\w!#%&'*+.^`|~-]+:[^\r\n]*", header):
            raise InputError("--header takes `Name: value` on one line, as curl's does")
        variables[f"HEADER_{number}"] = header
    return variables


def _body(given: str | None) -> bytes:
    """As for curl, `@FILE` names a file."""
    if not (given or "").startswith("@"):
        return (given or "").encode()
    return read_file(Path(str(given)[1:]))


def _is_json(body: bytes) -> bool:
    return body.lstrip().startswith((b"{", b"["))
