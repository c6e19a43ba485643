"""Files, local or on gs://: storage, listing, text and archives. Nothing here knows what a corpus is."""
