"""Tries a change on real traffic, in one added pod beside a fresh pod with today's settings.

Read `steps.py` first. The others, in the order in which it uses them:

- `proposal.py` chooses the change, and refuses workloads that must not have another pod.
- `membership.py` works out how the pods join the Services unseen by an HPA or a disruption budget.
- `pods.py` adds them to the cluster, lets traffic in and out, and removes them.
- `watching.py` takes them through that life, while `guard.py` looks at their memory and CPU.
- `sources.py` and `series.py` read their latency and errors, which `traffic.py` compares.
- `judgement.py` decides from what was seen, and `record.py` stores the verdict.
"""
