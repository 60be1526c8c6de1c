"""Writes the same requests in each format, and makes logs of a small shop."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

from kubetrial.loads.replay.formats import entries_in
from kubetrial.loads.replay.traffic import summarize

START = 1_735_812_000  # 2025-01-02T10:00:00Z
ADDRESS, BROWSER = "203.0.113.7", "Mozilla/5.0 (X11; Linux x86_64) Firefox/133.0"


class Hit(NamedTuple):
    time: float = START
    method: str = "GET"
    target: str = "/"
    status: int = 200
    size: int = 512
    milliseconds: int = 12
    agent: str = BROWSER
    service: str = "web"


def iso(hit):
    return datetime.fromtimestamp(hit.time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def common(hit):
    local = datetime.fromtimestamp(hit.time, timezone(timedelta(hours=-7)))
    request = f"{hit.method} {hit.target} HTTP/1.1"
    return f'{ADDRESS} - ann [{local:%d/%b/%Y:%H:%M:%S %z}] "{request}" {hit.status} {hit.size}'


def combined(hit):
    return f'{common(hit)} "https://example.com/" "{hit.agent}"'


def ingress_nginx(hit):
    seconds = f"{hit.milliseconds / 1000:.3f}"
    upstream = f"[shop-{hit.service}-80] [] 10.1.0.5:8080 {hit.size} {seconds} {hit.status}"
    return f"{combined(hit)} 89 {seconds} {upstream} 529a0079"


def traefik(hit):
    router = f"shop-{hit.service}-example-com@kubernetes"
    return f'{combined(hit)} 262 "{router}" "http://10.1.0.5:8080" {hit.milliseconds}ms'


def envoy(hit, details=""):
    return (
        f'[{iso(hit)}] "{hit.method} {hit.target} HTTP/1.1" {hit.status} - {details}0 {hit.size} '
        f'{hit.milliseconds} 1 "{ADDRESS}" "{hit.agent}" "7859" "{hit.service}:80" "10.1.0.5:80"'
    )


def istio(hit):
    cluster = f"outbound|80||{hit.service}.shop.svc.cluster.local"
    line = envoy(hit, 'via_upstream - "-" ')
    return f"{line} {cluster} 10.1.0.6:5096 10.0.18.1:80 10.1.0.6:5293 - default"


def alb(hit):
    group = f"arn:aws:elasticloadbalancing:eu-west-1:1:targetgroup/k8s-shop-{hit.service}-0a1b/8f04"
    return (
        f"https {iso(hit)} app/shop/c86a {ADDRESS}:5639 10.1.0.5:80 0.000 "
        f"{hit.milliseconds / 1000:.3f} 0.000 {hit.status} {hit.status} 125 {hit.size} "
        f'"{hit.method} https://shop.example.com:443{hit.target} HTTP/1.1" "{hit.agent}" - - '
        f'{group} "Root=1-5da0" "-" "-" 0 {iso(hit)} "forward" "-" "-"'
    )


def uvicorn(hit):
    request = f"{hit.method} {hit.target} HTTP/1.1"
    return f'{iso(hit)} INFO:     {ADDRESS}:5000 - "\x1b[1m{request}\x1b[0m" {hit.status} OK'


def nginx_json(hit):
    return json.dumps(
        {
            "time_iso8601": iso(hit),
            "remote_addr": ADDRESS,
            "request": f"{hit.method} {hit.target} HTTP/2.0",
            "uri": "/index.php",
            "status": str(hit.status),
            "body_bytes_sent": str(hit.size),
            "request_time": f"{hit.milliseconds / 1000:.3f}",
            "http_user_agent": hit.agent,
        }
    )


def istio_json(hit):
    return json.dumps(
        {
            "start_time": iso(hit),
            "method": hit.method,
            "path": hit.target,
            "response_code": hit.status,
            "response_flags": "-",
            "bytes_sent": hit.size,
            "duration": hit.milliseconds,
            "user_agent": hit.agent,
            "authority": "203.0.113.1",
            "upstream_cluster": "inbound|8080||",
            "requested_server_name": f"outbound_.80_._.{hit.service}.shop.svc.cluster.local",
        }
    )


def traefik_json(hit):
    return json.dumps(
        {
            "StartUTC": iso(hit),
            "RequestMethod": hit.method,
            "RequestPath": hit.target,
            "DownstreamStatus": hit.status,
            "DownstreamContentSize": hit.size,
            "Duration": hit.milliseconds * 10**6,
            "ServiceName": f"shop-{hit.service}-80@kubernetes",
            "ServiceURL": {"Host": "10.1.0.5:80", "Path": ""},
            "request_User-Agent": hit.agent,
        }
    )


def caddy_json(hit):
    request = {"method": hit.method, "uri": hit.target, "headers": {"User-Agent": [hit.agent]}}
    figures = {"bytes_read": 0, "duration": hit.milliseconds / 1000, "size": hit.size}
    return json.dumps({"ts": hit.time, "request": request, "status": hit.status} | figures)


def pino_json(hit):
    path, _, query = hit.target.partition("?")
    request = {"method": hit.method, "url": path, "headers": {"user-agent": hit.agent}}
    response = {"res": {"statusCode": hit.status}, "responseTime": hit.milliseconds}
    return json.dumps({"time": hit.time * 1000, "req": request, "query": query} | response)


def docker_json(hit):
    return json.dumps({"log": f"{combined(hit)}\n", "stream": "stdout", "time": iso(hit)})


def table(hits):
    rows = (f"{ADDRESS}\t{h.time}\t{h.method}\t{h.target}\t{h.status}\t{h.size}\n" for h in hits)
    return "host\ttime\tmethod\turl\tresponse\tbytes\n" + "".join(rows)


def har(hits, post_data=None):
    entries = [
        {
            "startedDateTime": iso(hit),
            "time": hit.milliseconds,
            "request": {
                "method": hit.method,
                "url": f"https://{hit.service}.example.com{hit.target}",
                "headers": [{"name": "Cookie", "value": "session=recorded"}],
                "postData": post_data if hit.method != "GET" else None,
            },
            "response": {"status": hit.status, "content": {"size": hit.size}},
        }
        for hit in hits
    ]
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1)


class Writer(NamedTuple):
    """One program's way to write a format, and which optional fields it has."""

    format: str
    line: object
    has: str = "size agent duration"
    whole_file: object = None

    def __call__(self, hits):
        if self.whole_file:
            return self.whole_file(hits)
        return "".join(f"{self.line(hit)}\n" for hit in hits)


WRITERS = {
    "common": Writer("Apache and nginx", common, "size"),
    "combined": Writer("Apache and nginx", combined, "size agent"),
    "docker": Writer("Apache and nginx", docker_json, "size agent"),
    "ingress-nginx": Writer("ingress-nginx", ingress_nginx, "size agent duration service"),
    "traefik": Writer("Traefik", traefik, "size agent duration service"),
    "envoy": Writer("Envoy and Istio", envoy, "size agent duration service"),
    "istio": Writer("Envoy and Istio", istio, "size agent duration service"),
    "alb": Writer("AWS ALB", alb, "size agent duration service"),
    "uvicorn": Writer("Uvicorn and the like", uvicorn, ""),
    "nginx-json": Writer("JSON lines", nginx_json),
    "istio-json": Writer("JSON lines", istio_json, "size agent duration service"),
    "traefik-json": Writer("JSON lines", traefik_json, "size agent duration service"),
    "caddy": Writer("JSON lines", caddy_json),
    "pino": Writer("JSON lines", pino_json, "agent duration"),
    "table": Writer("CSV and TSV", None, "size", table),
    "har": Writer("HAR", None, "size duration service", har),
}


def entries_of(text):
    return list(entries_in(text.splitlines(keepends=True)))


def traffic_of(hits, writer="ingress-nginx", **options):
    return summarize(entries_of(WRITERS[writer](hits)), **options)


def shop(seconds=300, rate=10, seed=0):
    """Seven in ten requests are for a product, two are searches, and one is an order."""
    chance = random.Random(seed)
    for second in range(seconds):
        for _ in range(rate):
            kind, time = chance.random(), START + second
            if kind < 0.7:
                yield Hit(time, target=f"/products/{chance.randrange(500)}")
            elif kind < 0.9:
                yield Hit(time, target=f"/search?q=word{chance.randrange(50)}")
            else:
                yield Hit(time, "POST", "/orders", 201)
