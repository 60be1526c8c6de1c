"""HAR, which browsers and proxies export. It is the one format that has requests' bodies.

Of the headers only the content type is kept, so no recorded session is sent again.
"""

import json
import math
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from kubetrial.errors import InputError
from kubetrial.loads.replay.formats.interface import Body, Entry, LogFormat, Unused, logged, time_of

MAX_CHARACTERS = 256 * 2**20
_START = re.compile(r'\s*\{\s*"log"\s*:\s*\{\s*"(version|creator|browser|pages|entries|comment)"')
_FORM = "application/x-www-form-urlencoded"


def records(start: str, lines: Iterable[str]) -> list[Any] | None:
    if not _START.match(start):
        return None
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        size += len(line)
        if size > MAX_CHARACTERS:
            raise InputError(
                f"a HAR may have {MAX_CHARACTERS >> 20} MiB; export it without response bodies"
            )
    try:
        entries = json.loads("".join(parts))["log"].get("entries")
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno} of this HAR is not JSON ({error.msg}); export it again"
        ) from None
    except (RecursionError, ValueError, AttributeError):
        entries = None
    if not isinstance(entries, list):
        raise InputError("this HAR has no list at log.entries; export it again")
    return entries


def parse(entry: Any) -> Entry | None:
    try:
        request, response = entry["request"], entry["response"]
        if entry.get("_fromCache") or response.get("_fetchType") in ("Memory Cache", "Disk Cache"):
            return Unused.NOT_FORWARDED
        milliseconds = float(entry.get("time") or 0)
        return logged(
            time_of(entry["startedDateTime"]),
            f"{request['method']} {request['url']}",
            int(response["status"]),
            max(int((response.get("content") or {}).get("size") or 0), 0),
            seconds=milliseconds / 1000 if 0 < milliseconds < math.inf else None,
            body=_body(request),
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        return Unused.MALFORMED


def _body(request: dict[str, Any]) -> Body | None:
    """None if there was one that the HAR does not hold, as with an uploaded file."""
    posted = request.get("postData") or {}
    content_type = str(posted.get("mimeType") or "")
    if posted.get("text"):
        return Body(content_type, str(posted["text"]))
    if posted.get("params") and content_type.startswith(_FORM):
        pairs = [(field["name"], field.get("value", "")) for field in posted["params"]]
        return Body(content_type, urlencode(pairs))
    return None if float(request.get("bodySize") or 0) > 0 else Body("", "")


FORMAT = LogFormat("HAR", parse, records)
