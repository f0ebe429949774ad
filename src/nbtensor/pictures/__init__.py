"""Pooled tiles as PNG pictures."""
