"""Reads a source block by block. One driver walks the blocks for every kind of scan."""
