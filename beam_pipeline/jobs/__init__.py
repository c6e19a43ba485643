"""Jobs: from rows to the transform graph's inputs. Each job is a file here, and all share one pipeline.

`base.py` has the roles that a job is made of, and `fields/` the kinds of thing that an example can hold.
"""
