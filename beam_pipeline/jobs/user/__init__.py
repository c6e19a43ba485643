"""The ways in for the user's own code: `--row-fn`, `--input-fn` and `--preprocessing-fn`."""
