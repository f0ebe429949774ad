"""Compares two arrays or two collections, and suggests why they differ."""
