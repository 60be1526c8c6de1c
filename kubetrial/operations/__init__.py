"""Running and managing experiments: all that the flows and the command line do, without Prefect."""
