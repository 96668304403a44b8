"""From a model to draws, and whether they can be trusted."""
