"""The flows as Prefect deployments."""

from kubetrial.deployments.served import serve

__all__ = ["serve"]
