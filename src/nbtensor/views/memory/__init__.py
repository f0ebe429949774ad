"""The memory cell: now, from a snapshot, or as a recording."""
