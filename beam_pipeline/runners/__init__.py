"""Where pipelines run: on this machine's cores, on Dataflow, or on any other Beam runner."""
