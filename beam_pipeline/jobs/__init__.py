"""Jobs: from rows to the transform graph's inputs. Each job is a file here, and all share one pipeline.

A job lists some `steps/`, which index its rows, and some `fields/`, the kinds of thing that an example can hold.
"""
