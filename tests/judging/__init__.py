"""What `score` and `segment` make of a model's answers. Tests with the models themselves are in `tests/models`."""
