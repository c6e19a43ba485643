"""What a run has to say about its dataset: the warnings, and report.html."""
