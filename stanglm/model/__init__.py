"""The statement of a model, with no word on how it is sampled."""
