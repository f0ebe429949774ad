"""Questions about values: searches, distributions, averages, differences and small reads."""
