"""Kaldi's filter banks, with 80 bands and no dither."""

from typing import Any

import numpy as np

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend
from tpuprep.frontends.filters import filtered, hann, htk_mel

_EMPHASIS = 0.97
_INT16_SCALE = 32768


class Kaldi(Frontend):
    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return {
            "frame_length": sample_rate * 25 // 1000,
            "frame_step": sample_rate * 10 // 1000,
            "mel_bands": 80,
            "min_hz": 20.0,
            "max_hz": sample_rate / 2,
        }

    def features(self, clip: Array, count: Array) -> Array:
        # Kaldi removes each frame's mean and then emphasises it. Both are linear, and the window is 0 at a
        # frame's first sample, so the clip is emphasised once and (1 - 0.97) x mean is taken off each frame.
        ops, span = ops_for(clip), (count - 1) * self.frame_step + self.frame_length
        clip = ops.pad(clip, [[1, ops.maximum(span - ops.size(clip), 0)]])
        frames = self.framed(clip[1:] - _EMPHASIS * clip[:-1], count)
        starts = ops.range(count) * self.frame_step
        rise = ops.gather(clip, starts + self.frame_length) - ops.gather(clip, starts)
        inside = (np.arange(self.fft_length) < self.frame_length).astype(np.float32)[:, None]
        offsets = (frames @ inside - _EMPHASIS * rise[:, None]) / self.frame_length
        povey = hann(self.frame_length, periodic=False) ** 0.85
        mel = filtered(self.power(frames - offsets, povey * _INT16_SCALE), htk_mel(self))
        return ops.log(ops.maximum(mel, np.finfo(np.float32).eps))
