"""The rules that span several fields. Each is a pure function from a model to its findings."""
