"""The result of `watch`."""
