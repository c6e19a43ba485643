"""Mozilla DeepSpeech's MFCCs: what TensorFlow's AudioSpectrogram and Mfcc ops give, in ordinary ops."""

from typing import Any

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend
from tpuprep.frontends.filters import dct, hann, htk_mel


class Deepspeech(Frontend):
    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return {
            "frame_length": sample_rate * 32 // 1000,
            "frame_step": sample_rate * 20 // 1000,
            "mel_bands": 40,
            "mfcc_count": 26,
            "min_hz": 20.0,
            "max_hz": sample_rate / 2,
        }

    def features(self, clip: Array, count: Array) -> Array:
        ops, filters = ops_for(clip), htk_mel(self)
        filters[: int(1.5 + self.min_hz * self.fft_length / self.sample_rate)] = 0  # The Mfcc op skips these bins.
        magnitude = ops.sqrt(self.power(self.framed(clip, count), hann(self.frame_length, periodic=True)))
        return dct(ops.log(ops.maximum(magnitude @ filters, 1e-12)), self, orthonormal=False)
