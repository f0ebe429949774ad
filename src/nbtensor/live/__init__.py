"""Transports between cards and the kernel. They know no kind of view."""
