"""What counts as a collection of tensors, how to walk one, and what it holds."""
