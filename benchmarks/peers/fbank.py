"""Lhotse's 80-band filter banks, on two processes. Usage: CORPUS PATTERN OUT"""

import sys

import lhotse

if __name__ == "__main__":
    corpus, pattern, output = sys.argv[1:]
    recordings = lhotse.RecordingSet.from_dir(corpus, pattern)
    lhotse.CutSet.from_manifests(recordings).compute_and_store_features(
        extractor=lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=80)),
        storage_path=output,
        storage_type=lhotse.NumpyFilesWriter,
        num_jobs=2,
        progress_bar=False,
    ).to_file(f"{output}/cuts.jsonl.gz")
