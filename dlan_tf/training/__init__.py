"""The fit: devices, precision and checkpoints."""
