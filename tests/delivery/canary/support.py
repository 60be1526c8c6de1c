"""A service with real needs, users who keep calling it, and a watch on its endpoints."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager

from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.services import load_images

OURS = "kubetrial.dev/owner"

_SERVER = """
const crypto = require("crypto"), held = [], bounds = [.005, .01, .025, .05, .1, .25, 1, Infinity];
const series = {}, {HOLD_MIB = 0, FAIL_EVERY = 0, TELLS} = process.env;
let served = 0;
function metrics() {
  const name = "http_server_request_duration_seconds", lines = [`# TYPE ${name} histogram`];
  for (const [labels, s] of Object.entries(series)) {
    bounds.forEach((le, i) =>
      lines.push(`${name}_bucket{${labels},le="${le > 1 ? "+Inf" : le}"} ${s.buckets[i]}`));
    lines.push(`${name}_sum{${labels}} ${s.sum}`, `${name}_count{${labels}} ${s.buckets.at(-1)}`);
  }
  return lines.join("\\n") + "\\n";
}
require("http").createServer((request, response) => {
  const began = performance.now(), isWork = request.url == "/work";
  if (request.url == "/metrics" && TELLS == "metrics") return response.end(metrics());
  if (isWork) {
    if (++served == 20) held.push(Buffer.alloc(HOLD_MIB * 2 ** 20, 1));
    crypto.pbkdf2Sync("x", "y", 1500, 32, "sha256");
  }
  setTimeout(() => {
    const status = isWork && served % FAIL_EVERY == 0 ? 503 : 200;
    const seconds = (performance.now() - began) / 1000;
    response.writeHead(status).end("ok");
    const labels = `http_route="${request.url}",http_response_status_code="${status}"`;
    const s = series[labels] ??= {sum: 0, buckets: bounds.map(() => 0)};
    s.sum += seconds;
    bounds.forEach((le, i) => s.buckets[i] += seconds <= le);
    if (TELLS == "log") console.log(JSON.stringify(
      {time: new Date(), method: "GET", url: request.url, status, duration_ms: 1000 * seconds}));
  }, isWork ? 30 : 0);
}).listen(8080);
process.on("SIGTERM", () => process.exit());
"""
_USERS = """
const host = process.env.WEB_SERVICE_HOST, rate = +process.env.RATE;
let sent = 0, answered = 0, lost = 0;
const lastLosses = [];
function lose(why) {
  lastLosses[lost++ % 5] = `${new Date().toISOString()} ${why}`;
}
function sendDue(began) {
  const due = Math.min((Date.now() - began) / 1000, 1200) * rate;
  for (sent = Math.max(sent, due - rate / 5); sent < due; sent++)
    require("http").get({host, path: "/work", agent: false, signal: AbortSignal.timeout(5000)})
      .on("response", reply => reply.resume().statusCode == 200 ? answered++ : lose("bad status"))
      .on("error", error => lose(error.code));
}
// A connection that is tried before kube-proxy routes the Service stays in conntrack for two
// minutes, and fails any later one from the same port. So these come from ports of their own.
function beginOnceRouted(localPort) {
  require("net").connect({host, port: 80, localPort, signal: AbortSignal.timeout(1000)})
    .on("connect", function () {
      this.destroy();
      setInterval(sendDue, 10, Date.now());
    })
    .on("error", () => localPort < 2500 && setTimeout(beginOnceRouted, 200, localPort + 1));
}
beginOnceRouted(2000);
setInterval(() => console.log(JSON.stringify({answered, lost, lastLosses})), 1000);
process.on("SIGTERM", () => process.exit());
"""


def service_under_traffic(kube, rate=100, **variables):
    """One pod of Node behind a Service, and users who send it `rate` requests a second."""
    load_images(kube, "node")
    server = {
        "image": "node:20",
        "command": ["node", "--max-semi-space-size=1", "-e", _SERVER],
        "env": [{"name": name, "value": str(value)} for name, value in variables.items()],
        "resources": {
            "requests": {"cpu": "10m", "memory": "256Mi"},
            "limits": {"cpu": "2", "memory": "512Mi"},
        },
        "readinessProbe": {
            "httpGet": {"port": 8080, "path": "/ready"},
            "periodSeconds": 2,
            "timeoutSeconds": 10,
        },
    }
    workload = m.workload(container=server, replicas=1)
    workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 60
    kube.apply(workload, m.service())
    users = {
        "image": "node:20",
        "command": ["node", "-e", _USERS],
        "env": [{"name": "RATE", "value": str(rate)}],
        "resources": {"requests": {"cpu": "10m"}},
        "readinessProbe": None,
    }
    kube.apply(m.workload(name="users", container=users))
    eventually(lambda: requests_of_users(kube).get("answered"), every=1)
    return workload


def requests_of_users(kube):
    return json.loads(kube("logs", "deploy/users", "--tail=1") or "{}")


def budget(name="web", **spec):
    spec = {"selector": {"matchLabels": {"app": name}}, **(spec or {"minAvailable": 1})}
    return m.core("PodDisruptionBudget", name, spec=spec) | {"apiVersion": "policy/v1"}


def leftovers(kube):
    kinds = "jobs,pods,endpointslices,networkpolicies,configmaps"
    return [f"{obj['kind']}/{obj['metadata']['name']}" for obj in kube.list(kinds, "-l", OURS)]


def ready_endpoints(kube, service="web"):
    slices = kube.list("endpointslices", "-l", f"kubernetes.io/service-name={service}")
    return sorted(name for obj in slices for name in _ready_in(obj))


def _ready_in(endpoint_slice):
    endpoints = endpoint_slice.get("endpoints") or ()
    return [each["targetRef"]["name"] for each in endpoints if each["conditions"].get("ready")]


@contextmanager
def time_in_service(kube):
    """Gives, by `control` and `candidate`, when that pod joined the endpoints and when it left."""
    watch = ["get", "endpointslices", "--watch", "--output-watch-events", "-o", "json"]
    command = ["kubectl", "--kubeconfig", kube.kubeconfig, "-n", kube.namespace, *watch]
    times, ready = {"control": [], "candidate": []}, {}

    def follow(lines):
        for line in lines:
            event = json.loads(line)
            is_gone = event["type"] == "DELETED"
            ready[event["object"]["metadata"]["name"]] = (
                [] if is_gone else _ready_in(event["object"])
            )
            for side, moments in times.items():
                is_in = any(f"-{side}-" in name for names in ready.values() for name in names)
                if is_in != len(moments) % 2:
                    moments.append(time.time())

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        follower = threading.Thread(target=follow, args=(process.stdout,))
        follower.start()
        try:
            yield times
        finally:
            process.kill()
            follower.join()
