"""What fills each device, and who holds it."""
