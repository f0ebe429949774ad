"""Tensors in files: `load` and `dump`."""
