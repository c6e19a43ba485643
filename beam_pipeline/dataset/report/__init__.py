"""report.html: one file with no scripts. Every list and text in it has a limit, which keeps it under 10 MB."""
