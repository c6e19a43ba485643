"""Appending to a dataset that has no catalog, as none has that a release before 0.4.0 wrote."""
