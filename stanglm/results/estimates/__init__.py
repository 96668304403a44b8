"""Summaries, predictions and effects."""
