"""Measuring the CPU and memory that containers use, with nothing installed in the cluster.

Read `readings.py` first: it has what every source gives. The sources, best first:

- `counters.py` reads the kernel's own counters (`cgroup.py`) through a shell in the container, or
  in an ephemeral container beside it (`ephemeral.py`) if its image has none.
- `prometheus.py` and `metrics_server.py` ask those, where the rights allow nothing else.

The kubelet has the same figures, but the right to ask it, `nodes/proxy`, also allows running
commands in every pod of the cluster. So it is never asked.
"""

from kubetrial.kube.usage.readings import ContainerKey, UsageReading, UsageUnavailable
