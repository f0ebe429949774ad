"""Blockwise reductions over a source: statistics, pooled tiles and search."""
