"""The mel spectrograms that HiFi-GAN, Vocos and SpeechT5's vocoder turn into sound."""

import math
from typing import Any, ClassVar

import numpy as np

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend
from tpuprep.frontends.filters import filtered, hann, slaney_mel, torchaudio_mel


class _Vocoder(Frontend):
    """The logarithm of mel-filtered magnitudes, of a clip that is mirrored at both its ends."""

    mirrors_end = True
    floor: ClassVar[float]
    log_base: ClassVar[float] = math.e
    added_power: ClassVar[float] = 0.0

    @property
    def margin(self) -> int:
        """The samples that are mirrored at each end. As it stands, frames are centred."""
        return self.fft_length // 2

    def filters(self) -> np.ndarray:
        return slaney_mel(self)

    def problem(self) -> str | None:
        if self.frame_step > self.fft_length:
            return f"--frame-step {self.frame_step} would skip samples. Give at most {self.fft_length}."
        return super().problem()

    def frames(self, samples: Any) -> Any:
        ops = ops_for(samples)
        count = (samples + (2 * self.margin - self.fft_length)) // self.frame_step + 1
        return ops.minimum(ops.maximum(count, 0), samples)

    def features(self, clip: Array, count: Array) -> Array:
        ops = ops_for(clip)
        # Bands above a recording's own bandwidth lie near the floor, where a float32 FFT gives only its rounding.
        clip = ops.cast(ops.pad(clip, [[0, ops.maximum(2 - ops.size(clip), 0)]]), "float64")
        last, places = ops.size(clip) - 1, ops.range(self.margin)
        before, after = (ops.gather(clip, _mirrored(ends, last)) for ends in (places - self.margin, last + 1 + places))
        # A window that is shorter than the FFT lies in its middle.
        samples = ops.concat([before, clip, after], 0)[(self.fft_length - self.frame_length) // 2 :]
        power = self.power(self.framed(samples, count), hann(self.frame_length, periodic=True))
        mel = filtered(ops.cast(ops.sqrt(power + self.added_power), "float32"), self.filters())
        return ops.log(ops.maximum(mel, self.floor)) / math.log(self.log_base)


def _mirrored(places: Array, last: Array) -> Array:
    """[-2, -1, 4, 5] with a last place of 3 -> [2, 1, 2, 1]."""
    return last - abs(places % (2 * last) - last)


def _parameters(bands: int, min_hz: float, max_hz: float) -> dict[str, Any]:
    return {"frame_length": 1024, "frame_step": 256, "mel_bands": bands, "min_hz": min_hz, "max_hz": max_hz}


class Hifigan(_Vocoder):
    floor, added_power = 1e-5, 1e-9

    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return _parameters(80, 0.0, 8000.0)

    @property
    def margin(self) -> int:
        return (self.fft_length - self.frame_step) // 2


class Vocos(_Vocoder):
    floor = 1e-7

    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return _parameters(100, 0.0, sample_rate / 2)

    def filters(self) -> np.ndarray:
        return torchaudio_mel(self)


class Speecht5(_Vocoder):
    floor, log_base = 1e-10, 10

    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return _parameters(80, 80.0, 7600.0)
