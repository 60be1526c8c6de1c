"""Keeps secrets out of anything that is shown, or stored as a message.

Servers and programs echo what they were given, so avoiding secrets in our own messages is not
enough. There are two defences. Whatever reads a secret registers it here, so that it is masked
wherever it turns up. And a value that is labelled as one, as in `?api_key=…`, is masked even if we
never saw it before.

Messages pass through `redact`, programs' output through `tail`, and a workload's settings through
`shown_change`. What the user asked for as data, such as a printed patch, is never altered.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

Span = tuple[int, int]

_SHORTEST = 6  # masking "true" or "5432" everywhere would garble messages and protect nothing
_SHORTEST_CUT_OFF = 10
_known: set[str] = set()

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(r"\w*(password|passwd|passphrase|secret|credential)s?")
_SECRET_LAST_WORD = re.compile(
    r"\w*(token|apikey|accesskey)|(require|store|key)?pass|(master)?auth|authorization"
    r"|pwd|key|cookie|sig|signature|salt|jwt|dsn|sessionid"
)
_ABOUT_A_SECRET = {"file", "path", "dir", "name", "ref", "length", "ttl", "seconds", "enabled"}
_IDENTITIES = {"user", "username", "host", "hostname", "database", "db", "dbname", "name"}
_PLAIN_HEADERS = re.compile(r"accept.*|content-.*|host|user-agent|cache-control|origin", re.I)

_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,100})"
_LABELS = (
    re.compile(rf"{_NAME}="),
    re.compile(rf"""["']{_NAME}\\?["'] ?: ?"""),
    re.compile(r"(?<!\S)(?P<name>--\w[\w-]{0,100})\s+(?!-)"),
)
_LABELS_IN_OUTPUT = (
    re.compile(rf"{_NAME}(?:: +| += +)"),
    re.compile(rf"(?m)^[ \t]*{_NAME}[ \t]+(?=\S+[ \t]*$)"),
)
"""These would match our own sentences, so only other programs' text is searched for them."""
_VALUE = re.compile(r"""\\?"([^"\n]*)"|'([^'\n]*)'|(?:(?:Bearer|Basic) +)?([^\s&"']+)""")
_NO_VALUE = re.compile(r"secret:\S+|\$[({].*|true|false|(USER:)?PASSWORD|\*\*\*\W?")
_UNLABELLED = (
    re.compile(r"://[^\s/:@]*:([^\s/]+)@"),
    re.compile(r"\b(?:Bearer|Basic) +((?=\S*[\d=])[\w.~+/=-]{8,})"),
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{20,}")
_CUT_OFF = re.compile(r"""["']?(…|\.\.\.|\n|$)""")


class _Word(NamedTuple):
    real: str
    shown: str


def is_secret_name(name: str) -> bool:
    """Whether a variable, flag, header or key of this name holds a credential."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT_A_SECRET:
        return False
    return bool(_SECRET_LAST_WORD.fullmatch(words[-1])) or any(map(_SECRET_WORD.fullmatch, words))


def has_secret(text: str) -> bool:
    """Whether the text holds a credential, and so must not be stored where others can read it."""
    return any(_known_spans(text)) or any(_labelled_spans(text))


def remember(secret: str) -> str:
    """Mask this value from now on, also where it is encoded. Returns it unchanged."""
    value = secret.strip()
    if len(value) >= _SHORTEST:
        raw = value.encode(errors="replace")
        encoded = base64.b64encode(secret.encode(errors="replace")).decode()
        _known.update((value, encoded, quote(raw, safe=""), quote_plus(raw)))
        _known.add(json.dumps(value)[1:-1])
    return secret


def remember_within(text: str) -> None:
    """Register the credentials in a URL, a command line or a request's body."""
    for start, end in _labelled_spans(text):
        remember(unquote(remember(text[start:end])))


def remember_setting(name: str, value: str) -> None:
    """Register a variable's value if its name says that it is secret, and any credential in it."""
    if is_secret_name(name) and not _NO_VALUE.fullmatch(value):
        remember(value)
    remember_within(value)


def is_secret_header(header: str) -> bool:
    """For `Name: value`. Teams name their credentials freely, so only well-known ones are not."""
    name, _, value = header.partition(":")
    is_reference = _NO_VALUE.fullmatch(value.strip().rpartition(" ")[2])
    return not (is_reference or _PLAIN_HEADERS.fullmatch(name.strip()))


def remember_header(header: str) -> None:
    if is_secret_header(header):
        value = remember(header.partition(":")[2].strip())
        remember(value.rpartition(" ")[2])  # servers echo a token without its scheme
        for cookie in value.split(";"):
            remember(cookie.partition("=")[2])


def opened(secret: Mapping[str, Any]) -> dict[str, str]:
    """The plain values of a Kubernetes Secret, which are masked from now on.

    A user's or a database's name is not: it is often the workload's name too, which every message
    would then lose.
    """
    encoded = secret.get("data") or {}
    plain = {key: base64.b64decode(text).decode(errors="replace") for key, text in encoded.items()}
    plain |= secret.get("stringData") or {}
    for key, value in plain.items():
        last_word = "".join(_WORD.findall(key)[-1:]).lower()
        if not (last_word in _IDENTITIES and re.fullmatch(r"[a-z][a-z_.-]*", value)):
            remember_within(remember(value))
    return plain


def redact(text: str) -> str:
    return _masked(text, [*_known_spans(text), *_labelled_spans(text)])


def tail(output: str) -> str:
    """The last lines of a program's output, with secrets masked, fit to be stored and shown.

    We may not be allowed to read the Secrets that the program has, so whatever looks like a
    generated key is masked too.
    """
    lines = _masked(output, _suspect_spans(output)).splitlines()
    return "\n".join(line[:500] for line in lines[-20:])


def redact_data(data: Any, name: str = "") -> Any:
    """A copy of a patch that is kept only to be shown, with its credentials masked."""
    if isinstance(data, list):
        return [redact_data(item, name) for item in data]
    if isinstance(data, dict):
        names = {"value": str(data.get("name", ""))}  # as in a container's `env`
        return {key: redact_data(item, names.get(key) or str(key)) for key, item in data.items()}
    if not isinstance(data, str):
        return data
    return MASK if is_secret_name(name) and name != "key" else redact(data)


def shown_change(name: str, was: str, now: str) -> tuple[str, str]:
    """What may be shown of a setting's two values: the words that differ, with secrets masked.

    The rest is left out, as it may hold credentials that nothing marks as such.
    """
    old, new = _words(name, was), _words(name, now)
    removed, added = [], []
    matcher = SequenceMatcher(None, [word.real for word in old], [word.real for word in new])
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action == "equal":
            continue
        if old_start and old_end > old_start and _names_a_value(old[old_start - 1].real):
            removed.append(old[old_start - 1].shown)
            added.append(old[old_start - 1].shown)
        removed += [word.shown for word in old[old_start:old_end]]
        added += [word.shown for word in new[new_start:new_end]]
    return " ".join(removed), " ".join(added)


def _names_a_value(word: str) -> bool:
    """As `--workers` or `worker_processes` do, without which the number after them says nothing."""
    return bool(re.fullmatch(r"--?[a-z-]+|[a-z]+(_[a-z]+)+|[A-Za-z_.-]+:", word))


def _words(name: str, value: str) -> list[_Word]:
    spans = [(0, len(value))] if is_secret_name(name) else _suspect_spans(value)
    words = []
    for word in re.finditer(r"\S+", value):
        start, end = word.span()
        own = [(max(a - start, 0), min(b, end) - start) for a, b in spans if a < end and b > start]
        words.append(_Word(word[0], _masked(word[0], own)))
    return words


def _masked(text: str, spans: list[Span]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _known_spans(text: str) -> Iterator[Span]:
    """Programs shorten what they print, so the start of a secret counts if the text ends there."""
    for secret in _known.copy():
        opening = secret[:_SHORTEST_CUT_OFF]
        start = text.find(opening)
        while start >= 0:
            length = len(commonprefix([secret, text[start : start + len(secret)]]))  # noqa: RUF071
            if length == len(secret) or _CUT_OFF.match(text, start + length):
                yield start, start + length
            start = text.find(opening, start + length)


def _labelled_spans(text: str, labels: tuple[re.Pattern[str], ...] = _LABELS) -> Iterator[Span]:
    candidates = [match for pattern in _UNLABELLED for match in pattern.finditer(text)]
    for pattern in labels:
        for label in pattern.finditer(text):
            if is_secret_name(label["name"]) and (value := _VALUE.match(text, label.end())):
                candidates.append(value)
    for match in candidates:
        group = match.lastindex or 0
        if match[group] and not _NO_VALUE.fullmatch(match[group]):
            yield match.span(group)


def _suspect_spans(text: str) -> list[Span]:
    spans = [*_known_spans(text), *_labelled_spans(text, _LABELS + _LABELS_IN_OUTPUT)]
    for run in _LONG_RUN.finditer(text):
        if len(re.findall(r"\d+", run[0])) >= 2:  # unlike `G1MixedGCLiveThresholdPercent`
            spans.append(run.span())
    return spans
