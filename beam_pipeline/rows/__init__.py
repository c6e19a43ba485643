"""Rows: the Arrow table that examples travel in, rejects, counts, hashes, and the files that rows wait in."""
