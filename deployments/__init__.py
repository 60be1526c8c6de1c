"""The flows as Prefect deployments: served from one process, scheduled, or run on work pools."""
