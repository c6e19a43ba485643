"""Benchmarks: `make bench`, or `make bench ONLY="keywords loader"`. docs/performance.md has the results."""
