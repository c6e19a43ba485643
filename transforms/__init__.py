"""Tensor code: front ends, tokenisers, and the parts of each job's `preprocessing_fn`. No Beam, no file reading."""
