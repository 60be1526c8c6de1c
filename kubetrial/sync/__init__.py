"""Following what kubectl has applied, and writing back what the store says."""
