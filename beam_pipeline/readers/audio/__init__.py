"""Readers of audio corpora, a file for each layout."""
