"""From a formula and a frame to checked arrays, in the same way for new data."""
