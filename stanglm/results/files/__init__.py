"""Saved fits, and a fit in the terms of other libraries."""
