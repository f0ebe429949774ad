"""Reads a source block by block."""
