"""Stock nginx in its two roles: splitting traffic among variants, and chaining a pipeline.

Nothing that a user wrote gets into a configuration, apart from variants' names, which can only be
letters, digits and hyphens.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from kubetrial.spec.objects import Object

PORT = 8080
DRAIN_SECONDS = 3
"""How long a pod goes on serving once it is told to stop, while its Service forgets it."""
SMALL = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}}

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."), undefined=StrictUndefined, trim_blocks=True
)
_START = """printf %s "$CONFIG" > /tmp/nginx.conf && printf %s "$SCRIPT" > /tmp/chain.js &&
exec nginx -e stderr -c /tmp/nginx.conf"""
# QUIT lets requests under way end, whichever stop signal the image declares.
_STOP = f"touch /tmp/draining; sleep {DRAIN_SECONDS}; kill -QUIT 1; sleep 60"


class VariantRoute(NamedTuple):
    """Where the router finds a variant, and how much of the traffic that gets."""

    variant: str
    host: str
    weight: float


def router(image: str, routes: Sequence[VariantRoute]) -> Object:
    """The container that gives an endpoint its one address."""
    total = sum(route.weight for route in routes) or 1
    upstreams = [
        {
            "variant": route.variant,
            "address": f"[{route.host}]:{PORT}" if ":" in route.host else f"{route.host}:{PORT}",
            "weight": max(round(10_000 * route.weight / total), 1) if route.weight else 0,
        }
        for route in sorted(routes)
    ]
    config = _TEMPLATES.get_template("router.conf").render(port=PORT, upstreams=upstreams)
    return _container("router", image, {"CONFIG": config})


def chain(image: str, ports: Sequence[int]) -> Object:
    """The container that feeds each stage's response to the next."""
    config = _TEMPLATES.get_template("chain.conf").render(port=PORT, stages=ports)
    script = files(__package__).joinpath("chain.js").read_text()
    return _container("chain", image, {"CONFIG": config, "SCRIPT": script})


def literal(text: str) -> str:
    """Text that Kubernetes passes on as it is, where it would expand `$(NAME)`."""
    return text.replace("$", "$$")


def _container(name: str, image: str, environment: dict[str, str]) -> Object:
    return {
        "name": name,
        "image": image,
        "command": ["sh", "-c", _START],
        "env": [{"name": key, "value": literal(value)} for key, value in environment.items()],
        "resources": SMALL,
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 10,
        },
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", _STOP]}}},
    }
