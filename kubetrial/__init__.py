"""Find the best settings for a Kubernetes workload by experiment."""
