"""A run on this machine. This folder alone uses Beam's internals, which is why Beam's version is pinned exactly."""
