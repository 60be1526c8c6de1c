"""The Prefect server that runs when none is configured: one for each `KUBETRIAL_HOME`."""

from kubetrial.server.embedded import EmbeddedServer, embedded_server
