"""Predictive checks, criteria and the cross-check."""
