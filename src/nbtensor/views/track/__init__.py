"""A training run over time."""
