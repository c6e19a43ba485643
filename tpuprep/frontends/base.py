"""What every front end has: its parameters, the count of its frames, and padding.

A clip is a tensor or a NumPy array, so the graph and a loader without TensorFlow share one recipe.
"""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from tpuprep.errors import UsageError
from tpuprep.features.ops import Array, ops_for, type_name

_LEAST_BLOCK = 32
_LEAST_DEVIATION = 1e-5  # Keeps silence and single frames finite.


@dataclasses.dataclass(frozen=True)
class Frontend:
    """A subclass gives `defaults` and `features`. A parameter that it has no use for stays None."""

    # Whether `padded` gives the features of the padded clip, and not the clip's features with zeros after them.
    pads_samples: ClassVar[bool] = False
    # Whether a clip is mirrored at its end, and does not go on in silence.
    mirrors_end: ClassVar[bool] = False

    sample_rate: int
    frame_length: int
    frame_step: int
    fft_length: int
    mel_bands: Any = None
    mfcc_count: Any = None
    min_hz: Any = None
    max_hz: Any = None

    @classmethod
    def defaults(cls, sample_rate: int) -> dict[str, Any]:
        """Each parameter that applies. Without `fft_length`, `default_fft` gives it."""
        raise NotImplementedError

    def features(self, clip: Array, count: Array) -> Array:
        """[count, bins]: the first `count` frames of a clip that goes on in silence."""
        raise NotImplementedError

    @staticmethod
    def default_fft(frame_length: int) -> int:
        return 1 << (frame_length - 1).bit_length()

    @classmethod
    def create(cls, sample_rate: int, option_prefix: str, given: dict[str, Any]) -> "Frontend":
        given = {name: value for name, value in given.items() if value is not None}
        values = cls.defaults(sample_rate)
        features = f"--{option_prefix}features {cls.__name__.lower()}"
        for name in given.keys() - values.keys() - {"fft_length"}:
            raise UsageError(f"{features} has no use for --{option_prefix}{name.replace('_', '-')}. Leave it out.")
        values |= given
        values.setdefault("fft_length", cls.default_fft(values["frame_length"]))
        made = cls(sample_rate, **values)
        if problem := made.problem():
            raise UsageError(f"{features}: {problem.replace('--', '--' + option_prefix)}")
        return made

    def problem(self) -> str | None:
        """Why these parameters do not go together, if they do not."""
        if self.fft_length < self.frame_length:
            return f"--fft-length {self.fft_length} is shorter than a frame. Give at least {self.frame_length}."
        if self.mel_bands and not self.min_hz < self.max_hz <= self.sample_rate / 2:
            return f"--min-hz must be below --max-hz, and that at most {self.sample_rate / 2:g} (half the sample rate)."
        if self.mfcc_count and self.mfcc_count > self.mel_bands:
            return f"--mfcc-count {self.mfcc_count} is more than the {self.mel_bands} bands. Raise --mel-bands."
        return None

    def settings(self) -> dict[str, Any]:
        """Its parameters, as the settings that would give them."""
        return dataclasses.asdict(self)

    def deviation(self, variance: Array) -> Array:
        """What normalising divides by."""
        ops = ops_for(variance)
        return ops.sqrt(ops.maximum(variance, _LEAST_DEVIATION**2))

    @property
    def bins(self) -> int:
        return self.mfcc_count or self.mel_bands or self.fft_length // 2 + 1

    def frames(self, samples: Any) -> Any:
        """The frames that lie wholly in this many samples: an integer, an array or a tensor."""
        return ops_for(samples).maximum((samples - (self.frame_length - self.frame_step)) // self.frame_step, 0)

    def of_clip(self, clip: Array, total_samples: int, normalize: str) -> Array:
        """The features at their static shape. Normalising by the corpus is left to the caller."""
        if normalize == "none":
            return self.padded(clip, total_samples)
        ops, frames = ops_for(clip), self.real_frames(clip, total_samples)
        if normalize == "utterance":
            wide = ops.cast(frames, "float64")  # In float32, the rounding of a constant bin's mean would be scaled up.
            count = ops.maximum(ops.cast(ops.shape(wide)[0], "float64"), 1)
            wide -= ops.sum(wide, 0) / count
            frames = ops.cast(wide / self.deviation(ops.sum(ops.square(wide), 0) / count), "float32")
        return self.pad(frames, total_samples)

    def real_frames(self, clip: Array, total_samples: int) -> Array:
        ops = ops_for(clip)
        count = self.frames(ops.size(clip))
        return self.features(clip, ops.maximum(count, 1))[:count]

    def padded(self, clip: Array, total_samples: int) -> Array:
        """The same when they are not normalised."""
        return self.pad(self.real_frames(clip, total_samples), total_samples)

    def pad(self, features: Array, total_samples: int, fill: Any = 0.0) -> Array:
        ops, frames = ops_for(features), int(self.frames(total_samples))
        padded = ops.pad(features, [[0, frames - ops.shape(features)[0]], [0, 0]], constant_values=fill)
        return ops.with_shape(padded, [frames, self.bins])

    def framed(self, clip: Array, count: Array) -> Array:
        """[count, fft_length]. Past `frame_length` a row holds whatever comes next, which the window zeroes.

        Rows are joined from whole blocks or steps, because `tf.signal.frame` takes longer than the FFT.
        """
        ops, step, width = ops_for(clip), self.frame_step, self.fft_length
        pieces = -(-width // step)
        needed = (count + (pieces - 1)) * step
        clip = ops.pad(clip, [[0, ops.maximum(needed - ops.size(clip), 0)]])[:needed]
        if (block := math.gcd(step, width)) >= _LEAST_BLOCK:  # One copy, where slices of steps take two.
            places = ops.range(count)[:, None] * (step // block) + ops.range(width // block)
            return ops.reshape(ops.gather(ops.reshape(clip, [-1, block]), places), [-1, width])
        steps = ops.reshape(clip, [-1, step])
        return ops.concat([ops.slice(steps, n, 0, count, min(step, width - n * step)) for n in range(pieces)], 1)

    def power(self, frames: Array, window: np.ndarray) -> Array:
        """[count, fft_length / 2 + 1]: the squared magnitude of each windowed frame's spectrum."""
        window = np.pad(window, (0, self.fft_length - self.frame_length)).astype(type_name(frames))
        return ops_for(frames).power(frames * window, self.fft_length)
