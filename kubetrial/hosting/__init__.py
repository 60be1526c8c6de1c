"""Keeps a HostingDeployment in its declared state, on Kubernetes or on SageMaker.

Read `reconciler` first: it has the steps of one pass. `desired` says what should exist, `planner`
compares that with what does, and `targets` makes it so. `controller` and `run` add the lock and
what is remembered between passes, and `tuning` lets an experiment's trials change a deployment.
"""
