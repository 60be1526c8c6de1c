"""Stored hosting deployments: applying, enforcing and managing them, and lending them to trials."""
