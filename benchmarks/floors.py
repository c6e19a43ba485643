"""The parts of each job that nothing can avoid, each alone on one core, in CPU time."""

import os
import time
from collections.abc import Callable

import numpy as np
import soundfile

from benchmarks import corpora


def _cost(name: str, count: int, unit: str, work: Callable[[], object]) -> None:
    work()
    began = time.process_time()
    work()
    print(f"  {name}: {(time.process_time() - began) / count * 1e6:.1f} us a {unit}", flush=True)


def floors() -> None:
    import sentencepiece
    import tensorflow as tf

    wavs = sorted(corpora.clips(2000).rglob("*.wav"))
    _cost("read a WAV", len(wavs), "clip", lambda: [len(path.read_bytes()) for path in wavs])
    flacs = sorted(corpora.utterances(1).rglob("*.flac"))
    _cost("decode FLAC", 3600, "second", lambda: [len(soundfile.read(path, dtype="float32")[0]) for path in flacs])
    for frames, points in ((124, 256), (100, 512)):
        signal = tf.random.normal([8 * frames, points])
        _cost(f"{frames} FFTs of {points}", 4000, "second", lambda: [len(tf.signal.rfft(signal)) for _ in range(500)])  # noqa: B023

    def write(block: bytes = np.random.default_rng(0).bytes(4_000_000)) -> None:
        with open(corpora.ROOT / "floor", "wb") as file:
            for _ in range(250):
                file.write(block)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        (corpora.ROOT / "floor").unlink()

    _cost("write", 1000, "MB", write)
    path = corpora.pairs(1_000_000) / "text.src"
    _cost("read text", 1_000_000, "sentence", path.read_bytes)
    lines = path.read_text().split("\n")[:20_000]
    texts = tf.constant(lines)
    _cost("split at spaces", len(lines), "sentence", lambda: tf.raw_ops.StringSplitV2(input=texts, sep=""))
    words = tf.strings.split(texts).values
    _cost("count words", len(lines), "sentence", lambda: tf.unique_with_counts(words))
    model = sentencepiece.SentencePieceProcessor(str(corpora.sentencepiece_model()))
    _cost("SentencePiece", len(lines), "sentence", lambda: model.encode(lines, num_threads=1))
