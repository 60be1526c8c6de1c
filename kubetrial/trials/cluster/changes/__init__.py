"""Writing to the cluster in ways that can be undone.

`patcher.py` changes objects, `creator.py` creates them, and `undo.py` reverses both from the
journal. Read `patcher.py` first.
"""
