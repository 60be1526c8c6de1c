"""Sums up a run of Locust, as `spec/load_report.py` describes. It runs in Locust's image.

`k6-report.awk` and `k6-answers.js` do the same for k6, and a test holds the two to one result.
"""

import json
import math
import re
import time
import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

MOST_ROUTES, MOST_ANSWERS, MOST_CAUSES, MOST_WINDOWS = 500, 20, 50, 300
BUCKET_WIDTH = math.log(1.05)
LONGEST_BODY_READ = 4096
"""Error messages are short, and parsing costs the load's CPU."""
MOST_KEYS = 12
FEWEST_BYTES_OF_AN_HTTP_REQUEST = 80
FIELD_NAME = re.compile(r"[A-Za-z_$@][A-Za-z_-]{0,30}\d?")
OUTCOME_FIELD = re.compile(r"ok|success|status|result|code|error", re.IGNORECASE)
OUTCOME = re.compile(r"[a-z_]{1,12}|[A-Z_]{1,12}|-?\d{1,3}")
FEW_WORDS = re.compile(rb"[A-Za-z\s,.!:'-]{0,64}")
LOOKS_LIKE_AN_ID = re.compile(r"^[0-9$]|[0-9].*[0-9].*[0-9]|.{41}")


@dataclass
class Route:
    """The requests of one name."""

    failed: int = 0
    latencies: list[float] = field(default_factory=list)
    answers: Counter[str] = field(default_factory=Counter)
    """By each kind of answer's JSON."""

    def add_answer(self, answer: dict[str, Any]) -> None:
        if json.dumps(answer) not in self.answers and len(self.answers) >= MOST_ANSWERS:
            del answer["shape"]
        if json.dumps(answer) in self.answers or len(self.answers) < 2 * MOST_ANSWERS:
            self.answers[json.dumps(answer)] += 1

    def as_json(self) -> dict[str, Any]:
        return {
            "requests": len(self.latencies),
            "failed": self.failed,
            "latencies": histogram_of(self.latencies),
            "answers": [json.loads(kind) | {"count": n} for kind, n in self.answers.items()],
        }


@dataclass
class Second:
    """The requests that ended in one second, and the exceptions in it."""

    latencies: list[float] = field(default_factory=list)
    failed: int = 0
    exceptions: int = 0


class Tally:
    """Counts what happens from the moment that it is made."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.routes: dict[str, Route] = defaultdict(Route)
        self.by_second: dict[int, Second] = defaultdict(Second)
        self.causes: Counter[str] = Counter()
        self.sample = ""
        """One failure in full. It may quote an answer, so the report does not get it."""
        self.exceptions = self.unanswered = self.sent_bytes = 0

    def add_request(self, request: dict[str, Any]) -> None:
        """Takes the arguments of Locust's `request` event."""
        name, milliseconds = str(request["name"]), request.get("response_time") or 0
        response, error = request.get("response"), request.get("exception")
        if re.match(r"/|[a-z]+://", name):
            name = f"{request['request_type']} {without_data(name)}"
        if name not in self.routes and len(self.routes) >= MOST_ROUTES:
            name = "other routes"
        route, status = self.routes[name], getattr(response, "status_code", None)
        route.latencies.append(milliseconds)
        second = self.by_second[int(time.time())]
        second.latencies.append(milliseconds)
        if status:
            self.sent_bytes += FEWEST_BYTES_OF_AN_HTTP_REQUEST
        if isinstance(status, int) and 200 <= status < 400:
            route.add_answer(answer_of(response, request.get("url") or ""))
        if not error:
            return
        route.failed += 1
        second.failed += 1
        if status == 0:
            cause = "no answer"
        elif isinstance(status, int) and status >= 400:
            cause = f"status {status}"
        else:
            cause = type(error).__name__
        text = getattr(response, "text", None) or ""
        self.blame(f"{cause} from {name}", f"{error!r} {text[:300]}")

    def add_exception(self, error: BaseException) -> None:
        self.exceptions += 1
        self.by_second[int(time.time())].exceptions += 1
        self.blame(cause_of(error), repr(error)[:300])

    def blame(self, cause: str, sample: str = "", count: int = 1) -> None:
        if cause not in self.causes and len(self.causes) >= MOST_CAUSES:
            cause = "other failures"
        self.causes[cause] += count
        self.sample = self.sample or sample

    @property
    def latencies(self) -> list[float]:
        return [latency for second in self.by_second.values() for latency in second.latencies]

    @property
    def error_share(self) -> float:
        requests = len(self.latencies) + self.unanswered
        failed = sum(route.failed for route in self.routes.values()) + self.unanswered
        return min(max(failed, self.exceptions) / requests, 1) if requests else 1

    def report(self, crossed_thresholds: list[str]) -> str:
        report = {
            "sentBytes": self.sent_bytes,
            "failures": self.causes,
            "crossedThresholds": crossed_thresholds,
            "windows": self._windows(),
            "routes": {name: route.as_json() for name, route in self.routes.items()},
        }
        return json.dumps(report, separators=(",", ":"))

    def _windows(self) -> list[dict[str, Any]]:
        first, last = min(self.by_second, default=0), max(self.by_second, default=0)
        length = 1 + (last - first) // MOST_WINDOWS
        by_start: dict[int, list[Second]] = defaultdict(list)
        for moment, second in sorted(self.by_second.items()):
            by_start[moment - (moment - first) % length].append(second)
        return [
            {
                "start": start,
                "seconds": length,
                "requests": sum(len(second.latencies) for second in seconds),
                "failed": sum(max(second.failed, second.exceptions) for second in seconds),
                "latencies": histogram_of([ms for second in seconds for ms in second.latencies]),
            }
            for start, seconds in by_start.items()
        ]


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else 0


def histogram_of(latencies: list[float]) -> list[tuple[float, int]]:
    return sorted(Counter(map(bucket_of, latencies)).items())


def bucket_of(milliseconds: float) -> float:
    step = round(math.log(max(milliseconds * 1000, 1)) / BUCKET_WIDTH)
    return float(f"{math.exp(step * BUCKET_WIDTH) / 1000:.4g}")


def cause_of(error: BaseException) -> str:
    """The error's class, and the last place in the load's own files that it passed."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).absolute().is_relative_to(Path(__file__).absolute().parent):
            return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    return type(error).__name__


def without_data(url: str) -> str:
    """A URL's path, with * for each segment that looks like an ID."""
    segments = filter(None, urlsplit(url).path.partition(";")[0].split("/"))
    return "/" + "/".join("*" if LOOKS_LIKE_AN_ID.search(part) else part for part in segments)


def answer_of(response: Any, url: str) -> dict[str, Any]:
    headers = getattr(response, "headers", None) or {}
    final_url = str(getattr(getattr(response, "request", None), "url", url))
    answer = {
        "status": response.status_code,
        "mediaType": (headers.get("Content-Type") or "").partition(";")[0][:40],
        "shape": "",
    }
    if (body := body_read_of(response)) is not None:
        answer |= {"size": int(math.log2(len(body) + 1)), "shape": shape_of(body)}
    if response.status_code >= 300 and headers.get("Location"):
        answer["redirect"] = without_data(headers["Location"])
    elif url and without_data(final_url) != without_data(url):
        answer["redirect"] = without_data(final_url)
    return answer


def body_read_of(response: Any) -> bytes | None:
    """The body, unless the user streams it, as reading it here would take it away from them."""
    for buffer in ("_cached_content", "_content"):  # FastHttpUser's, and HttpUser's
        if isinstance(body := getattr(response, buffer, None), bytes | bytearray):
            return bytes(body)
    return None


def shape_of(body: bytes) -> str:
    """The body's form without its data, or nothing if that is unknown."""
    if len(body) > LONGEST_BODY_READ:
        return ""
    if FEW_WORDS.fullmatch(body):
        checksum = 0
        for byte in body:
            checksum = (checksum * 31 + byte) % 65521
        return f"text#{checksum}"
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return ""
    if isinstance(document, list):
        return "[...]" if document else "[]"
    if not isinstance(document, dict):
        return ""
    fields = {field_of(key, value) for key, value in document.items()}
    return "{" + " ".join(sorted(fields)[:MOST_KEYS]) + "}"


def field_of(key: str, value: object) -> str:
    if not FIELD_NAME.fullmatch(key):
        return "*"
    text = value if isinstance(value, str) else json.dumps(value)
    if value is None or (OUTCOME_FIELD.fullmatch(key) and OUTCOME.fullmatch(text)):
        return f"{key}:{text}"
    return key
