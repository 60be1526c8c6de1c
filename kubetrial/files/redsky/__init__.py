"""Converts the layouts and metrics of Red Sky and StormForge files to our own model."""
