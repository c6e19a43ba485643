"""A dataset's front end for one clip, in static shapes and in the ops that TFLite has.

The saved graph does not convert: it loops over clips of any length, and TFLite's FFT takes only powers of two.
"""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tpuprep.frontends import frontend_of
from tpuprep.frontends.base import Frontend
from tpuprep.graph import corpus_statistics
from tpuprep.manifest import Manifest


class _WithoutFft(Frontend):
    """Takes the spectrum in two small matrix products, as Cooley and Tukey do. One large one would fill the file."""

    def power(self, frames: tf.Tensor, window: np.ndarray) -> tf.Tensor:
        size = self.fft_length
        columns = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
        rows = size // columns
        frames = frames * np.pad(window, (0, size - self.frame_length)).astype(np.float32)
        # Sample (row, column) is number row x columns + column, and bin (low, high) is number low + high x rows.
        by_column = tf.reshape(tf.transpose(tf.reshape(frames, [-1, rows, columns]), [0, 2, 1]), [-1, rows])
        real, imaginary = (tf.reshape(by_column @ turn, [-1, columns, rows]) for turn in _turns(rows, rows, rows))
        cosines, sines = _turns(columns, rows, size)
        turned = tf.concat([real * cosines - imaginary * sines, real * sines + imaginary * cosines], 1)
        by_low = tf.reshape(tf.transpose(turned, [0, 2, 1]), [-1, 2 * columns])
        cosines, sines = _turns(columns, columns, columns)
        real, imaginary = by_low @ np.concatenate([cosines, -sines]), by_low @ np.concatenate([sines, cosines])
        power = tf.transpose(tf.reshape(tf.square(real) + tf.square(imaginary), [-1, rows, columns]), [0, 2, 1])
        return tf.reshape(power, [-1, size])[:, : size // 2 + 1]


def _turns(rows: int, columns: int, period: int) -> tuple[np.ndarray, np.ndarray]:
    """The real and the imaginary part of exp(-2 pi i x row x column / period)."""
    angles = -2 * np.pi * np.outer(range(rows), range(columns)) / period
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


class StaticFrontend:
    def __init__(self, graph: Any, manifest: Manifest) -> None:
        usual, self._normalize = frontend_of(manifest, "waveform")
        self._frontend: Frontend = type("Static", (_WithoutFft, type(usual)), {})(**dataclasses.asdict(usual))
        self.samples = manifest["graph"]["inputs"]["waveform"]["samples"]
        if self._normalize == "corpus":
            self._scales, self._offsets = corpus_statistics(graph, manifest, "waveform")

    def features(self, waveform: tf.Tensor, length: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The spectrogram of the first `length` samples, and its real frames."""
        length = tf.clip_by_value(length, 0, self.samples)
        frames = self._frontend.padded(waveform * tf.cast(tf.range(self.samples) < length, tf.float32), self.samples)
        frames = tf.reshape(frames, [int(self._frontend.frames(self.samples)), self._frontend.bins])
        count = self._frontend.frames(length)
        real = tf.cast(tf.range(frames.shape[0])[:, None] < count, tf.float32)
        if self._normalize == "corpus":
            frames = frames * self._scales + self._offsets
        elif self._normalize == "utterance":
            frames -= frames[:1]  # A constant bin is then exactly 0, and its rounding is not scaled up.
            shares = real / tf.maximum(tf.reduce_sum(real), 1)
            frames -= tf.reduce_sum(frames * shares, 0)
            frames /= self._frontend.deviation(tf.reduce_sum(tf.square(frames) * shares, 0))
        return frames if self._normalize == "none" and self._frontend.pads_samples else frames * real, count
