"""A run on this machine. This folder alone uses Beam's internals, which is why Beam's version is pinned exactly.

It is the same pipeline as anywhere, on Beam's `FnApiRunner`. `dealer.py` cuts each stage into bundles for whichever
worker is free, which runs them in Beam's own bundle processor.

On Linux the command forks its workers after the imports, before TensorFlow starts a thread, and its own process is the
first of them. Threads would share the GIL, and a new process would spend seconds and 1 GB on importing again.
`beam_pipeline.run`, and the command on other systems, use threads all the same, since a process that may have used
TensorFlow or gRPC cannot safely fork. Workers talk through pipes, because Beam's gRPC workers listen on every network
interface, without authentication.
"""
