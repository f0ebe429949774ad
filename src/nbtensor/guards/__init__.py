"""Checks for scripts and tests, which raise or warn."""
