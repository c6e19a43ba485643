"""ln(mel power + 1e-6), with librosa's default window and filters and no centring."""

from typing import Any

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend
from tpuprep.frontends.filters import filtered, hann, slaney_mel


class Logmel(Frontend):
    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return {
            "frame_length": round(sample_rate * 0.025),
            "frame_step": round(sample_rate * 0.010),
            "mel_bands": 80,
            "min_hz": 0.0,
            "max_hz": sample_rate / 2,
        }

    @staticmethod
    def default_fft(frame_length: int) -> int:
        return frame_length

    def mel_power(self, clip: Array, count: Array) -> Array:
        power = self.power(self.framed(clip, count), hann(self.frame_length, periodic=True))
        return filtered(power, slaney_mel(self))

    def features(self, clip: Array, count: Array) -> Array:
        return ops_for(clip).log(self.mel_power(clip, count) + 1e-6)
