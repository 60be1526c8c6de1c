"""Trials as processes of this machine, for trying the tool and for tuning plain programs."""

from kubetrial.backends.local.backend import LocalBackend
