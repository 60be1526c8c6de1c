"""Connections and credentials that are saved in Prefect."""

from kubetrial.blocks.secret import read_secret

__all__ = ["read_secret"]
