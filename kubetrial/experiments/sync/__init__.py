"""Following what kubectl has applied, and writing back what the store says.

Read `cycle.py` first: it makes one pass, and hands each kind of resource to its own module.
"""
