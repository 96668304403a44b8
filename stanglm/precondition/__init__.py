"""Modes, curvature and coordinates: all that exists to make sampling quick and complete."""
