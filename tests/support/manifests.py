"""A tiny web application, and experiments on it.

The application serves the SIZE that it was started with, so a value shows which settings produced
it. SIZE also picks a way to misbehave.
"""

import json

BUSYBOX = "busybox:1.36"
OOM, CRASH, OOM_UNDER_LOAD, NEVER_READY = 901, 902, 903, 904

_SERVE = f"""
trap 'exit 0' TERM
echo "starting with size $SIZE"
case $SIZE in
  {OOM}) exec awk 'BEGIN {{ s = "x"; while (1) s = s s }}' ;;
  {CRASH}) echo "size is out of range"; exit 3 ;;
  {NEVER_READY}) sleep 1000 & wait ;;
esac
mkdir -p /tmp/www/cgi-bin && cd /tmp/www
echo "size=$SIZE pod=$HOSTNAME" > index.html
echo "{{\\"size\\": $SIZE}}" > stats.json
printf '#!/bin/sh\\ntouch /tmp/loaded\\necho\\n' > cgi-bin/load && chmod +x cgi-bin/load
httpd -p 8080
if [ $SIZE = {OOM_UNDER_LOAD} ]; then
  until [ -e /tmp/loaded ]; do sleep 0.1; done
  exec awk 'BEGIN {{ s = "x"; while (1) s = s s }}'
fi
sleep 10000 & wait
"""
FETCH = "for try in 1 2 3 4 5; do timeout 5 wget -qO- http://web/ && break; sleep 1; false; done"


SIZE = [{"name": "size", "query": "{{ values.size }}"}]
"""Metrics that need no Job."""
IDLE = {"jobTemplate": {}, "approximateRuntime": "1ms"}
"""A trial that has none."""


def workload(kind="Deployment", name="web", container=None, **spec):
    main = {
        "name": "web",
        "image": BUSYBOX,
        "command": ["sh", "-c", _SERVE],
        "env": [{"name": "SIZE", "value": "0"}],
        "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "32Mi"}},
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    pod = {"containers": [main | (container or {})], "terminationGracePeriodSeconds": 2}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "labels": {"tier": "front"}},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
    }


def service(name="web"):
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return core("Service", name, spec={"selector": {"app": name}, "ports": ports})


def core(kind, name, **fields):
    return {
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": name, "labels": {"app": name}},
        **fields,
    }


def container_patch(kind="Deployment", name="web", **fields):
    fields = fields or {"env": [{"name": "SIZE", "value": "{{ values.size }}"}]}
    pod = {"containers": [{"name": "web", **fields}]}
    patch = json.dumps({"spec": {"template": {"spec": pod}}}, indent=1)
    return {"targetRef": {"kind": kind, "name": name}, "patch": patch}


def job(script=FETCH, *more, **spec):
    containers = [{"name": "load", "image": BUSYBOX, "command": ["sh", "-c", script]}, *more]
    return {"spec": {"template": {"spec": {"containers": containers}}, **spec}}


def hang_until_go(pod):
    """Makes a load's pod hang when it starts. Returns the ConfigMap that lets later ones run."""
    (container,) = pod["spec"]["containers"]
    container["command"][-1] = f'[ "$GO" ] || sleep 600; {container["command"][-1]}'
    container["envFrom"] = [{"configMapRef": {"name": "go", "optional": True}}]
    return core("ConfigMap", "go", data={"GO": "yes"})


def experiment(namespace, sizes=(1, 2), *documents, trial=None, name="tune", **spec):
    """YAML text that tries each of the sizes, the first as its baseline."""
    values = [str(size) for size in sizes]
    defaults = {
        "budget": len(values),
        "search": {"algorithm": "grid"},
        "parameters": [{"name": "size", "values": values, "baseline": values[0]}],
        "metrics": [{"name": "served", "type": "log", "query": r"size=(\d+)"}],
        "patches": [container_patch()],
        "trialTemplate": {"spec": {"jobTemplate": job()} | (trial or {})},
    }
    document = {
        "apiVersion": "kubetrial.dev/v1",
        "kind": "Experiment",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": defaults | spec,
    }
    return "\n---\n".join(json.dumps(each, indent=1) for each in (document, *documents))


def local_experiment(script="echo size=$SIZE", sizes=(1, 2), *documents, trial=None, **spec):
    trial = {"jobTemplate": job(script)} | (trial or {})
    return experiment(None, sizes, *documents, trial=trial, **{"patches": []} | spec)


def definition(group, kind, version="v1"):
    """A CustomResourceDefinition that takes any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"subresources": {"status": {}}}],
        },
    }
