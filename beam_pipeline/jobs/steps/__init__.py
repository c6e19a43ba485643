"""The steps of indexing. `base.py` says what a step is, and each job's file lists the ones that it takes."""
