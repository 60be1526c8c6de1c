"""Serves a deployment from pods, under the contract that SageMaker has with containers."""
