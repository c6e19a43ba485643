"""The magnitude spectrogram of `tf.signal.stft`."""

from typing import Any

from tpuprep.features.ops import Array, ops_for
from tpuprep.frontends.base import Frontend
from tpuprep.frontends.filters import hann


class Stft(Frontend):
    pads_samples = True

    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        return {"frame_length": 255, "frame_step": 128}

    def features(self, clip: Array, count: Array) -> Array:
        window = hann(self.frame_length, periodic=self.frame_length % 2 == 0)  # As tf.signal.hann_window has it.
        return ops_for(clip).sqrt(self.power(self.framed(clip, count), window))

    def padded(self, clip: Array, total_samples: int) -> Array:
        """The STFT of the padded waveform: frames that reach past the clip's end keep what they have of it."""
        ops = ops_for(clip)
        touching = ops.size(clip) // self.frame_step + 1
        return self.pad(self.features(clip, ops.minimum(touching, int(self.frames(total_samples)))), total_samples)
