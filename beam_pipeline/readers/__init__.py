"""Readers, a file for each corpus layout. Each turns one `--input` into rows, and later stages ignore which it was."""
