"""The parts of each job that nothing can avoid, each alone on one core in CPU time, and what they add up to."""

import sys
import time
from collections.abc import Callable

import numpy as np
import soundfile

from benchmarks import corpora
from benchmarks.measure import in_turn
from benchmarks.speed import SPEECH_COMMANDS
from launch.process import tune


def _cost(name: str, count: int, unit: str, work: Callable[[], object]) -> float:
    """Seconds for each unit: the best of three, as befits a floor."""
    times = []
    for _ in range(3):
        began = time.process_time()
        work()
        times.append((time.process_time() - began) / count)
    print(f"  {name}: {min(times) * 1e6:.1f} us a {unit}", flush=True)
    return min(times)


def _audio() -> dict[str, float]:
    import tensorflow as tf

    wavs = sorted(corpora.clips(2000).rglob("*.wav"))
    flacs = {path: soundfile.info(path).frames for path in corpora.utterances(1).rglob("*.flac")}

    def decode() -> None:
        for path, frames in flacs.items():
            assert len(soundfile.read(path, dtype="float32")[0]) == frames

    def fft(frames: int, points: int) -> float:
        signal = tf.random.normal([8 * frames, points])
        return _cost(
            f"{frames} FFTs of {points}", 4000, "second", lambda: [len(tf.signal.rfft(signal)) for _ in range(500)]
        )

    return {
        "wav": _cost("read a WAV", len(wavs), "clip", lambda: [len(path.read_bytes()) for path in wavs]),
        "flac": _cost("read and decode FLAC", 3600, "second", decode),
        "stft": fft(124, 256),
        "kaldi": fft(100, 512),
    }


def _text() -> dict[str, float]:
    import sentencepiece
    import tensorflow as tf
    import tensorflow_text

    path = corpora.pairs(1_000_000) / "text.src"
    lines = path.read_text().split("\n")[:20_000]
    texts, model = tf.constant(lines), corpora.sentencepiece_model()
    words = tf.strings.split(texts).values
    distinct = tf.unique(words).y[:32_000]
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(distinct, tf.range(len(distinct))), -1)
    plain = sentencepiece.SentencePieceProcessor(str(model))
    fast = tensorflow_text.FastSentencepieceTokenizer(model.read_bytes())
    works = {
        "split": lambda: tf.raw_ops.StringSplitV2(input=texts, sep=""),
        "count": lambda: tf.unique_with_counts(words),
        "look up": lambda: table.lookup(words),
        "SentencePiece": lambda: plain.encode(lines, num_threads=1),
        "SentencePiece's fast op": lambda: fast.tokenize(texts),
    }
    costs = {name: _cost(name, len(lines), "sentence", work) for name, work in works.items()}
    return costs | {"text": _cost("read text", 1_000_000, "sentence", path.read_bytes)}


def _write(block: bytes = np.random.default_rng(0).bytes(4_000_000)) -> None:
    with open(corpora.ROOT / "floor", "wb") as file:
        for _ in range(250):
            file.write(block)
    (corpora.ROOT / "floor").unlink()


def floors() -> None:
    imports = "from launch import process; process.prepare_imports(); process.tune(2, fork=True); import gc, os"
    imports += "; gc.disable(); import tensorflow_transform.beam; os._exit(0)"
    start = in_turn({"import, at its quickest": [sys.executable, "-c", imports]}).popitem()[1].seconds
    tune(1, fork=True)
    unit, byte = _audio() | _text(), _cost("write", 1000, "MB", _write) / 1e6
    utterances = [soundfile.info(path).frames for path in corpora.utterances(10).rglob("*.flac")]
    frames = len(utterances) * (max(utterances) - 240) // 160
    # The text as it came, and at least a byte for each id and mask of five features.
    text = sum(path.stat().st_size for path in corpora.pairs(1_000_000).iterdir()) + 1e6 * 5 * 48
    words = 2 * unit["split"] + unit["count"] + unit["look up"]  # The vocabulary needs a pass of its own.
    rows = {
        "keywords": SPEECH_COMMANDS * np.array([unit["wav"], unit["stft"], 124 * 129 * 4 * byte]),
        "kaldi": 50_000 * np.array([unit["wav"], unit["kaldi"], 98 * 80 * 4 * byte]),
        "asr": [36_000 * unit["flac"], 36_000 * unit["kaldi"], frames * 80 * 4 * byte],
        "translation": [4e6 * unit["text"], 2e6 * words, text * byte],
        "sentencepiece": [2e6 * unit["text"], 2e6 * unit["SentencePiece's fast op"], text * byte],
    }
    for name, (read, compute, write) in rows.items():
        parts = f"read {read:.1f} s, FFT or tokens {compute:.1f} s, write {write:.1f} s"
        print(f"  => {name}: {parts}; on two cores, after the import, {start + (read + compute + write) / 2:.1f} s")
