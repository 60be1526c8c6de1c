"""Serves a deployment from pods, under the contract that SageMaker has with containers.

Read `target` first. The rest is pure: `manifests` has the objects, `instance` a variant's pod,
`model_data` its downloads, `nginx` the router, `instances` the size of each instance type,
`autoscaling` the HorizontalPodAutoscaler, and `security` the security contexts.
"""
