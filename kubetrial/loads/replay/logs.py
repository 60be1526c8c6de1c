"""Reads logs from files, from standard input and from a workload's pods, a line at a time."""

import gzip
import io
import json
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.loads.replay.formats import FORMATS, Entry, LoggedRequest, Unused, entries_in
from kubetrial.loads.replay.formats.interface import METHODS
from kubetrial.spec.objects import Object

STANDARD_INPUT = "-"

_GZIP_MARK, _ZIP_MARK = b"\x1f\x8b", b"PK\x03\x04"
_LONGEST_LINE = 2**20
_MOST_LINES_BEFORE_A_REQUEST = 200_000
_MOST_BYTES_OF_A_POD = 128 * 2**20
"""The kubelet serves only a log's newest file, which it keeps to 10 MiB by default."""
_PERSONAL = re.compile(
    r"""
      \b\d{1,3}(\.\d{1,3}){3}\b                                      # an IPv4 address
    | \b([\da-f]{0,4}:){4,7}[\da-f]{1,4}\b | [\da-f:]*::[\da-f:]*    # an IPv6 address
    | [\w.+-]+@[\w.-]+ | \b([\w-]+\.){2,}[A-Za-z]{2,}\b              # an e-mail address or a host
    | (?<=(?<![^\s"])/)[^\s"]+                                       # a path
    | (?<=[?=])[^\s"]+                                               # a query or a named value
    | [\w+=-]{24,}                                                   # a token
    | Mozilla/[^"]*                                                  # a user agent
    """,
    re.VERBOSE,
)
_METHOD = "|".join(sorted(METHODS))
_RECORD = re.compile(rf'\b({_METHOD})\b|"\s*:')
"""Finds a sign that a line is a request or is JSON, in which any word may be someone's name."""
_WORD_OF_A_VALUE = re.compile(
    rf"""
    \b(?! ({_METHOD}|HTTP)\b )
    (?! (\d\dT\d\d|\d+Z)\b | (?<=\d/)\w\w\w/\d )    # no part of a time
    \d*[^\W\d]\w*+                                  # a word with a letter
    (?! = | [\w.-]*"\s*: )                          # that does not name a field
    """,
    re.VERBOSE,
)


def entries_in_files(names: Iterable[str]) -> Iterator[Entry]:
    """The entries of each file in turn. A file that has lines must have requests."""
    for name in dict.fromkeys(names):
        shown = "standard input" if name == STANDARD_INPUT else name
        try:
            with ExitStack() as stack:
                text = _opened(name, stack)
                yield from _recognised(iter(partial(text.readline, _LONGEST_LINE), ""))
        except InputError as error:
            raise InputError(f"{shown}: {error}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{shown}: this gzip file is cut or damaged; copy it again") from None
        except IsADirectoryError:
            raise InputError(f"{shown}: this is a folder; name each log in it") from None
        except OSError as error:
            raise InputError(f"{shown}: {error.strerror}; check the path") from None


def entries_of_pods(api: Api, pods: Iterable[Object], container: str) -> Iterator[Entry]:
    """The entries in the log of that container of each pod, with the kubelet's times."""
    for pod in pods:
        try:
            text = api.log(pod, container, timestamps="true", limitBytes=_MOST_BYTES_OF_A_POD)
        except ApiError as error:
            if error.status in (400, 404):  # the container has not started, or the pod has gone
                continue
            raise InputError(
                f"cannot read the log of pod {pod['metadata']['name']} ({error}); get the right "
                "to read pods/log, or give a load with --replay, --k6 or --path"
            ) from None
        yield from entries_in(io.StringIO(text))


def _opened(name: str, stack: ExitStack) -> io.TextIOWrapper:
    """Bytes that are no text become `\\xe9`, which is also how servers log them."""
    if name == STANDARD_INPUT:
        stream = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    else:
        stream = Path(name).expanduser().open("rb")
    stack.enter_context(stream)
    if stream.peek(4).startswith(_ZIP_MARK):
        raise InputError("this is a zip archive; unpack it, and name each log in it")
    if stream.peek(2).startswith(_GZIP_MARK):
        stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), "backslashreplace")


def _recognised(lines: Iterator[str]) -> Iterator[Entry]:
    """The entries, after a look far enough ahead to refuse a file that is no access log."""
    first_lines = list(islice(lines, 20))
    entries = entries_in(chain(first_lines, lines))
    passed: Counter[Unused] = Counter()
    for entry in islice(entries, _MOST_LINES_BEFORE_A_REQUEST):
        if isinstance(entry, LoggedRequest):
            return chain(passed.elements(), [entry], entries)
        passed[entry] += 1
    if passed.keys() - {Unused.OTHER_OUTPUT, Unused.NO_TIME} or not passed:
        return chain(passed.elements(), entries)
    sample = _fit_to_show(max(first_lines, key=len))
    if passed[Unused.NO_TIME]:
        raise InputError(
            f"its requests have no time that can be read, as in `{sample}`; write times as "
            "2025-01-31T10:00:00Z, or take the log with `kubectl logs --timestamps`"
        )
    if re.match(r"\s*\[\s*\{", "".join(first_lines)):
        raise InputError("this is one JSON list; put an object on each line, with `jq -c '.[]'`")
    known = ", ".join(log_format.name for log_format in FORMATS)
    raise InputError(
        f"this is no access log in a known format ({known}); a sample line is `{sample}`. "
        "Convert it to JSON lines with the fields time, method, url and status"
    )


def _fit_to_show(line: str) -> str:
    """The start of a line, without what looks like an address, a host, a path or a value."""
    masked = _PERSONAL.sub("***", line.strip()[:1000])
    masked = (_WORD_OF_A_VALUE.sub("***", masked) if _RECORD.search(line) else masked)[:200]
    return "".join(character if character.isprintable() else " " for character in masked)
