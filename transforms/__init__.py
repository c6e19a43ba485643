"""Tensor code: front ends, tokenisers, and the steps of each job's `preprocessing_fn`. No Beam, no file reading."""
