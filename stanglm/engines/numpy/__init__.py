"""The engine that runs our own samplers on the NumPy density."""
