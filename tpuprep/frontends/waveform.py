"""The samples themselves, as frames of one bin, for wav2vec 2.0 and its kin."""

from typing import Any

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend

_ADDED_VARIANCE = 1e-7  # As Transformers' Wav2Vec2FeatureExtractor has it.


class Waveform(Frontend):
    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return {"frame_length": 1, "frame_step": 1}

    def problem(self) -> str | None:
        if (self.frame_length, self.frame_step, self.fft_length) != (1, 1, 1):
            return "it has no frames. Leave --frame-length, --frame-step and --fft-length out."
        return None

    def settings(self) -> dict[str, Any]:
        return super().settings() | dict.fromkeys(("frame_length", "frame_step", "fft_length"))

    def features(self, clip: Array, count: Array) -> Array:
        return clip[:count, None]

    def deviation(self, variance: Array) -> Array:
        return ops_for(variance).sqrt(variance + _ADDED_VARIANCE)
