"""Trials as processes of this machine, for trying the tool and for tuning plain programs."""

from kubetrial.local.site import LocalSite

__all__ = ["LocalSite"]
