"""Sizes an autoscaled workload for a week of traffic, by simulating its HPA. It is all pure.

`kubetrial.spec.week` has the idea and the types. Then read, in this order:

- `controller.py` makes one decision as Kubernetes' HPA controller does.
- `simulation.py` runs that controller over a week, with pods that take time to start.
- `planning.py` chooses the HPA's settings, and finds the load at which they stop holding.
- `pod_model.py` fits the model of one pod to measured runs.
- `doubts.py` checks an answer against what its own trials measured.
"""
