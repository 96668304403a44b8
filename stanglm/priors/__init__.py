"""The distributions that priors are made of, and the default's rule."""
