"""What is written: the staging folder, shards, the manifest, the report, the commit, and `verify`.

These are plain functions. `stages/` puts them into a Beam pipeline.
"""
