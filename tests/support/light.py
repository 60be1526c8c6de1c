"""A small application with real needs, and loads for it that take a second or two."""

import json

from tests.support import manifests as m

_SERVE = """
trap 'exit 0' TERM
mkdir -p /tmp/www/cgi-bin && cd /tmp/www
echo "p95_ms=10" > index.html
cat > cgi-bin/work <<'CGI'
#!/bin/sh
echo
awk -v n="$QUERY_STRING" 'BEGIN { for (i = 0; i < n; i++) s += i; print s }'
CGI
chmod +x cgi-bin/work
dd if=/dev/zero of=/dev/null bs=${MIB}M count=1 || exit 137
httpd -p 8080
sleep 10000 & wait
"""
TIMED = """
began=$(cut -d' ' -f1 /proc/uptime)
wget -qO- 'http://NAME/cgi-bin/work?300000'
awk -v began=$began '{ print "p95_ms=" 1 + 1000 * ($1 - began) }' /proc/uptime
"""
"""Times one request that takes 0.06 to 0.3 s of CPU, by the machine."""
_BULK = 'wget -qO /dev/null --header "X-Bulk: $(printf %02000d 0)" http://NAME/ || true'
"""Pods that received next to nothing count as missed by the load."""


def app(name="web", cpu="500m", memory="128Mi", mib=1, **labels):
    """A Deployment that needs `mib` to start, and its Service."""
    size = {"cpu": cpu, "memory": memory}
    container = {
        "command": ["sh", "-c", _SERVE],
        "env": [{"name": "MIB", "value": str(mib)}],
        "resources": {"requests": size, "limits": size},
    }
    workload = m.workload(name=name, container=container, replicas=1)
    workload["metadata"]["labels"] |= labels
    return [workload, m.service(name)]


def load_file(folder, name="web", script=None):
    """By default the load prints the latency that the application says it has, with no noise."""
    script = script or m.FETCH.replace("//web/", "//NAME/")
    script = f"({script}\n) || exit\n{_BULK}".replace("NAME", name)
    job = m.core("Job", "load", **m.job(script)) | {"apiVersion": "batch/v1"}
    file = folder / f"{name}-load.json"
    file.write_text(json.dumps(job))
    return file
