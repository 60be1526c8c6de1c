"""Serves a deployment on Amazon SageMaker. Only this package imports botocore.

Read `target` first. `requests` says what to send, `endpoint` changes the endpoint, `autoscaling`
its scaling policies, and `leftovers` deletes what is unused. `ownership` checks the account, and
`client` and `service` make the calls.
"""
