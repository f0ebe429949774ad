"""Collections of tensors, comparisons, watching and guards. They return plain data."""
