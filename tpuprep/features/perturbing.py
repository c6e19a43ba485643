"""`Augment` on one clip, without state, as a tensor or as a NumPy array."""

import dataclasses
import fractions
import functools
import math

import numpy as np

from tpuprep.augmentation import Augment
from tpuprep.features.ops import Array, ops_for

DRAWS = 7  # The uniform numbers that one clip needs.
_ZERO_CROSSINGS = 16  # On each side of the resampling filter.
_PASSBAND = 0.95
_SILENT_NORM = 1e-20


@dataclasses.dataclass(frozen=True)
class Perturber:
    """`may_cut` says whether a clip may lose its ends, as a keyword may.

    `noise` has the samples of all its files, and where each file starts and the last one ends.
    """

    augment: Augment
    rate: int
    may_cut: bool
    noise: tuple[Array, Array] | None

    def perturbed(self, clip: Array, draws: Array, fewest: Array, room: Array) -> Array:
        """The result has from `fewest` to `room` samples, as the clip has."""
        speed, shift, noisy, file, start, snr, gain = (draws[number] for number in range(DRAWS))
        if self.augment.speeds:
            clip = self._at_speed(clip, speed, fewest, room)
        if self.augment.shift_ms:
            clip = self._shifted(clip, shift, room)
        if self.noise is not None:
            clean = clip
            clip = ops_for(clip).cond(
                noisy < self.augment.noise_odds, lambda: self._noisy(clean, file, start, snr), lambda: clean
            )
        return clip * _amplitude(gain, self.augment.gain_range) if any(self.augment.gain_range) else clip

    def _at_speed(self, clip: Array, draw: Array, fewest: Array, room: Array) -> Array:
        ops, speeds = ops_for(clip), self.augment.speeds
        changed = ops.switch(_pick(draw, len(speeds)), [functools.partial(resampled, clip, speed) for speed in speeds])
        size = ops.size(changed)
        if self.may_cut:
            return changed[ops.maximum(size - room, 0) // 2 :][:room]
        return ops.cond((size >= fewest) & (size <= room), lambda: changed, lambda: clip)

    def _shifted(self, clip: Array, draw: Array, room: Array) -> Array:
        ops, reach = ops_for(clip), round(self.augment.shift_ms * self.rate / 1000)
        if not self.may_cut:  # Its start and its end are both speech, so it can only move into its padding.
            return ops.pad(clip, [[_pick(draw, ops.minimum(reach, room - ops.size(clip)) + 1), 0]])
        earliest = ops.minimum(reach, ops.size(clip) // 2)
        shift = _pick(draw, earliest + ops.minimum(reach, room // 2) + 1) - earliest
        return ops.pad(clip[ops.maximum(-shift, 0) :], [[ops.maximum(shift, 0), ops.maximum(-shift, 0)]])[:room]

    def _noisy(self, clip: Array, file: Array, start: Array, snr: Array) -> Array:
        """Noise that is shorter than the clip is repeated."""
        assert self.noise is not None
        ops, (samples, bounds) = ops_for(clip), self.noise
        size, row = ops.size(clip), _pick(file, bounds.shape[0] - 1)
        first, end = bounds[row], bounds[row + 1]
        first += _pick(start, ops.maximum(end - first - size, 0) + 1)
        piece = samples[first : ops.minimum(first + size, end)]
        noise = ops.tile(piece, [(size - 1) // ops.maximum(ops.size(piece), 1) + 1])[:size]
        ratio = ops.norm(clip) / ops.maximum(ops.norm(noise), _SILENT_NORM)
        return clip + noise * (ratio / _amplitude(snr, self.augment.snr_range))


def resampled(clip: Array, speed: float) -> Array:
    """The clip as if it were played this much faster, through a windowed sinc filter.

    At 9/10, each step of 9 samples gives 10, so there are 10 filters, and one convolution applies them all.
    """
    taken, given = fractions.Fraction(speed).limit_denominator(100).as_integer_ratio()
    if taken == given:
        return clip
    cutoff = _PASSBAND * min(1, given / taken)
    reach = math.ceil(_ZERO_CROSSINGS / cutoff)
    distances = cutoff * (np.arange(-reach, reach + taken)[:, None] - np.arange(given) * taken / given)
    window = np.cos(np.pi / 2 * np.clip(distances / _ZERO_CROSSINGS, -1, 1)) ** 2
    filters = (cutoff * np.sinc(distances) * window).astype(np.float32)
    ops = ops_for(clip)
    steps = ops.convolved(ops.pad(clip, [[reach, reach + taken]]), filters, taken)
    return ops.reshape(steps, [-1])[: (ops.cast(ops.size(clip), "int64") * given + taken - 1) // taken]


def _pick(draw: Array, count: Array) -> Array:
    """A uniform draw in [0, 1) as an integer below `count`."""
    ops = ops_for(draw)
    return ops.cast(ops.cast(draw, "float64") * ops.cast(count, "float64"), "int32")


def _amplitude(draw: Array, decibels: tuple[float, ...]) -> Array:
    return 10.0 ** ((decibels[0] + draw * (decibels[1] - decibels[0])) / 20)
