"""The flows as Prefect deployments: served from one process, scheduled, or run on work pools.

Read `definitions` first: it makes a flow's deployment. `served` is `kubetrial serve`, `schedules`
adds and removes schedules, `forms` shapes the UI's run forms, and `pools` sets up a work pool.
"""
