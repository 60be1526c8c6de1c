"""Everything that talks to Kubernetes. Import the modules themselves: the client loads slowly."""
