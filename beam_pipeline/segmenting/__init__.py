"""The launcher's part of `tpuprep segment`: finding the recordings, having them heard, and writing the result."""
