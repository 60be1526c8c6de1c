"""Talking to a cluster: the API server, its Services, and Helm.

Read `api.py` first. Below it, `transport.py` sends requests and repeats them, `credentials.py` and
`plugin.py` say as whom, and `network.py` by which route. `kubeconfig.py` chooses the cluster.
"""
