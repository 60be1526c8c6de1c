"""Finds a container's runtime settings, such as a heap size, and changes them where they are set.

Nothing here does I/O. Read `go.py` first: it is one whole runtime, and `model.py` is the interface
that it implements. `container.py` is what a runtime can read, and `tuning.py` turns a runtime's
edits into Jinja2 templates for a patch.
"""

from kubetrial.workloads.runtimes.container import Amount
from kubetrial.workloads.runtimes.model import Setting
from kubetrial.workloads.runtimes.process import Process
from kubetrial.workloads.runtimes.tuning import Changes, Tuning, find_tuning

__all__ = ["Amount", "Changes", "Process", "Setting", "Tuning", "find_tuning"]
