"""The `tpuprep` command: flags, configuration files and what is printed. Nothing here is public."""
