"""Keeps a HostingDeployment in its declared state, on Kubernetes or on SageMaker.

`goal` says what should exist and under which names, `planner` compares that with what does, and
`reconciler` takes the steps between them against a `HostingTarget`.
"""
