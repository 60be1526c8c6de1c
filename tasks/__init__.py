"""One Prefect task for each step. The core does the work, and the tasks make Prefect show it.

Read `step` first: it turns a function into a task. `experiment`, `trial` and `hosting` list each
flow's tasks. `reporting` and `artifacts` fill the UI's logs and cards, and `form_fields` words
errors for someone who has filled in a form.
"""
