"""Families, priors, the log posterior in NumPy, and its mode and curvature."""
