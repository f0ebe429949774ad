"""The arithmetic on one block, with numpy on the CPU or with torch on a device."""
