"""Tells from a pod's name alone which workload made it, in Python and in PromQL alike.

Most pods in a week of history no longer exist, and cAdvisor's series name no owner. Controllers
name their pods in fixed ways, though, so Prometheus can group series by workload itself. That keeps
its replies small, and needs no kube-state-metrics.
"""

import re

from kubetrial.objects import Ref

_RANDOM = "[bcdfghjklmnpqrstvwxz24-9]{5}"
_RULES = (  # the last that matches decides
    ("pod", "(.+)"),
    ("ordinal", "(.+)-[0-9]+"),
    ("random", f"(.+)-{_RANDOM}"),
    ("replicaset", f"(.+)-[4-9bcdf]{{6,10}}-{_RANDOM}"),
    ("scheduled", f"(.+)-[23][0-9]{{7}}-{_RANDOM}"),
    ("shortened", f"(.{{47}}).{{11}}{_RANDOM}"),  # a name is cut to fit 63 characters
)
_INFIXES = {"Deployment": "-456789bcdf-", "CronJob": "-29000000-", "DaemonSet": "-", "Job": "-"}


def group_of_pod(name: str) -> str:
    """A text that is the same for all the pods of one workload."""
    matching = ((label, re.fullmatch(pattern, name)) for label, pattern in reversed(_RULES))
    return next(f"{label}/{match[1]}" for label, match in matching if match)


def group_of(workload: Ref) -> str | None:
    """The group of the pods that it would make, if it is of a built-in kind."""
    if workload.kind == "StatefulSet":
        return group_of_pod(f"{workload.name}-0")
    infix = _INFIXES.get(workload.kind)
    return infix and group_of_pod(f"{workload.name}{infix}"[:58] + "xxxxx")


def grouped(expression: str) -> str:
    """PromQL that gives each series of the expression its group, as the label `workload`."""
    for label, pattern in _RULES:
        expression = f'label_replace({expression}, "workload", "{label}/$1", "pod", "{pattern}")'
    return expression
