"""Tunes one running workload: writes its experiment, and scales the load to production."""
