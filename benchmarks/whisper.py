"""Whether openai/whisper-tiny transcribes our stored features as it does its own.

Usage: python -m benchmarks.whisper LIBRISPEECH_FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.corpora import ROOT
from benchmarks.measure import OUT, once, peer, tpuprep


def whisper(corpus: Path) -> None:
    import tpuprep as library

    once(tpuprep("asr", "--input", corpus, "--features", "whisper"))
    data, features = library.load(OUT), {}
    for split in data.splits:
        for batch in data.numpy_iterator(split, 1, shuffle=False, repeat=False, strings=True):
            features[batch["id"][0].decode()] = batch["spectrogram"][0]
    np.savez(ROOT / "whisper.npz", **features)
    subprocess.run([str(word) for word in peer("transcribe.py", corpus, ROOT / "whisper.npz", torch=True)], check=True)


if __name__ == "__main__":
    whisper(Path(sys.argv[1]))
