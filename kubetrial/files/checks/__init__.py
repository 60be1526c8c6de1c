"""The rules that span several fields. Each is a pure function from a model to its findings.

Read `space.py` first. There is one file for each part of an experiment.
"""
