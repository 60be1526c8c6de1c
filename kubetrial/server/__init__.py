"""The Prefect server that runs when none is configured: one for each `KUBETRIAL_HOME`.

Read `embedded.py` first, which finds or starts it. `process.py` is what then runs.
"""

from kubetrial.server.embedded import EmbeddedServer, embedded_server
