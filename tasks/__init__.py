"""One Prefect task for each step. They name and show the work; the core does it."""
