"""A collection of tensors, as a table."""
