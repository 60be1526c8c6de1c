"""Writes a first experiment for a workload that is already running.

`survey` and `trying` are all that touch the cluster, and they change nothing. Every choice is made
from what they return, by pure functions, and `draft` explains each in the file's comments. Nothing
is imported here, as the command line reads `wishes` on every start.
"""
