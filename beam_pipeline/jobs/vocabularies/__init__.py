"""Where vocabularies come from: counted by an analyser, trained on a sample, or imported."""
