"""Deciding where each trial runs, starting it there, and retrying it if the infrastructure fails.

Read `scheduler` first. `workers` lists the places that can run trials, `queue` matches trials to
them, `queue_client` is one run's use of that queue, and `attempt` watches a running attempt.
`cache` reuses the results of identical trials. `forwarding` and `forwarded` are the two ends of
running a trial on a Prefect work pool.
"""
