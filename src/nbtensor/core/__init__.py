"""Facts about tensors, and the pure logic on them. Standard library only."""
