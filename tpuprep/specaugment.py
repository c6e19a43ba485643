"""SpecAugment (Park et al., 2019) without state: it runs in graphs, on dynamic shapes and under XLA."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.errors import UsageError

_MOST_ADAPTIVE_MASKS = 20
# Spectrograms that a model listens to, and their lengths. A target spectrogram is never augmented.
INPUT_SPECTROGRAMS = {"spectrogram": "spectrogram_length", "source_spectrogram": "source_length"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy:
    """How much to warp and mask. Each width is drawn evenly from 0 to its bound.

    Attributes:
        time_warp: W, the furthest that the warped frame moves. Clips of up to 2W frames are not warped.
        frequency_width: F, the widest frequency mask.
        frequency_masks: mF, their number.
        time_width: T, the widest time mask; None leaves only `time_share`.
        time_share: p, the widest time mask as a share of the clip's real frames.
        time_masks: mT, their number.
        time_masks_per_frame: pM. When set, a clip gets min(20, floor(pM x frames)) time masks instead.
        reference_bins: When set, `frequency_width` is scaled by bins / reference_bins.
        fill: "mean", the mean of the example's real frames, or "zero".
    """

    time_warp: int = 0
    frequency_width: int = 0
    frequency_masks: int = 0
    time_width: int | None = None
    time_share: float = 1.0
    time_masks: int = 0
    time_masks_per_frame: float = 0.0
    reference_bins: int | None = None
    fill: str = "mean"

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if isinstance(value, int | float) and value < 0:
                raise UsageError(f"Policy's {name} is {value}; it cannot be negative.")
        if self.time_share > 1:
            raise UsageError(f"Policy's time_share is {self.time_share}; give a share from 0 to 1.")
        if self.fill not in ("mean", "zero"):
            raise UsageError(f"Policy's fill is {self.fill!r}; give 'mean' or 'zero'.")

    @classmethod
    def named(cls, name: str) -> "Policy":
        """One of LB, LD, SM, SS, adaptive and keywords, to use or to vary with `dataclasses.replace`."""
        for known, values in _NAMED.items():
            if known.lower() == str(name).lower():
                return cls(**dict(zip(_COLUMNS, values, strict=True)), reference_bins=80)
        raise UsageError(f"There is no SpecAugment policy {name!r}. Give one of {', '.join(_NAMED)}, or a Policy.")


_COLUMNS = [field.name for field in dataclasses.fields(Policy)][:7]
_NAMED: dict[str, tuple[Any, ...]] = {
    "LB": (80, 27, 1, 100, 1.0, 1, 0.0),
    "LD": (80, 27, 2, 100, 1.0, 2, 0.0),
    "SM": (40, 15, 2, 70, 0.2, 2, 0.0),
    "SS": (40, 27, 2, 70, 0.2, 2, 0.0),
    "adaptive": (80, 27, 2, None, 0.04, 0, 0.04),
    "keywords": (5, 10, 2, 15, 0.15, 2, 0.0),
}


@tf.autograph.experimental.do_not_convert
def spec_augment(features: tf.Tensor, lengths: tf.Tensor | None, policy: str | Policy, seed: tf.Tensor) -> tf.Tensor:
    """Warps and masks the real frames of a spectrogram, leaving its padding as it is.

    Args:
        features: [frames, bins], [batch, frames, bins] or [batch, frames, bins, 1].
        lengths: Real frames: a scalar or [batch]. None means all of them.
        policy: A name (see `Policy.named`) or a `Policy`.
        seed: Two integers. The same seed gives the same masks; the examples of a batch get different ones.
    """
    policy = policy if isinstance(policy, Policy) else Policy.named(policy)
    features = tf.convert_to_tensor(features)
    rank = features.shape.rank
    if rank not in (2, 3, 4) or (rank == 4 and features.shape[3] != 1):
        raise UsageError(
            f"spec_augment takes [frames, bins], [batch, frames, bins] or [batch, frames, bins, 1], "
            f"not {features.shape}. Where the rank is unknown, state it with tf.ensure_shape."
        )
    batch = features[None] if rank == 2 else features[..., 0] if rank == 4 else features
    batch = tf.cast(batch, tf.float64 if features.dtype == tf.float64 else tf.float32)
    count, frames, bins = tf.unstack(tf.shape(batch))
    lengths = frames if lengths is None else tf.clip_by_value(tf.cast(lengths, tf.int32), 0, frames)
    lengths = tf.broadcast_to(tf.reshape(lengths, [-1, 1]), [count, 1])
    real = tf.range(frames)[None] < lengths

    time_masks = _MOST_ADAPTIVE_MASKS if policy.time_masks_per_frame else policy.time_masks
    sizes = [1, policy.frequency_masks, time_masks]
    draws = tf.random.stateless_uniform([2, count, sum(sizes)], tf.cast(seed, tf.int64), alg="philox")
    warp_draws, frequency_draws, time_draws = tf.split(draws, sizes, axis=2)

    fill = tf.zeros([], batch.dtype)
    if policy.fill == "mean":
        total = tf.reduce_sum(tf.where(real, tf.reduce_sum(batch, 2), fill), 1, keepdims=True)
        fill = tf.math.divide_no_nan(total, tf.cast(lengths * bins, batch.dtype))[..., None]
    if policy.time_warp:
        batch = _warp(batch, lengths, policy.time_warp, warp_draws)

    widest_band = policy.frequency_width * bins // (policy.reference_bins or tf.maximum(bins, 1))
    bands = _spans(frequency_draws, tf.minimum(widest_band, bins), bins, bins)
    widest_span = _share(policy.time_share, lengths)
    if policy.time_width is not None:
        widest_span = tf.minimum(widest_span, policy.time_width)
    if policy.time_masks_per_frame:
        widest_span *= tf.cast(tf.range(time_masks)[None] < _share(policy.time_masks_per_frame, lengths), tf.int32)
    spans = _spans(time_draws, widest_span, lengths, frames)

    batch = tf.where(spans[:, :, None] | (real[:, :, None] & bands[:, None, :]), fill, batch)
    return tf.ensure_shape(tf.reshape(tf.cast(batch, features.dtype), tf.shape(features)), features.shape)


def _share(share: float, lengths: tf.Tensor) -> tf.Tensor:
    # The nudge keeps float32 from taking floor(0.04 x 25) for 0.
    return tf.cast(share * tf.cast(lengths, tf.float32) + 1e-4, tf.int32)


def _pick(draws: tf.Tensor, most: tf.Tensor | int) -> tf.Tensor:
    """Uniform draws in [0, 1) as integers from 0 to `most`."""
    return tf.minimum(tf.cast(draws * tf.cast(most + 1, tf.float32), tf.int32), most)


def _spans(draws: tf.Tensor, widest: tf.Tensor, room: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """[batch, size]: true inside any of the drawn spans, which all lie in the first `room` places."""
    widths = _pick(draws[0], widest)
    starts = _pick(draws[1], room - widths)
    places = tf.range(size)
    return tf.reduce_any((places >= starts[..., None]) & (places < (starts + widths)[..., None]), axis=1)


def _warp(batch: tf.Tensor, lengths: tf.Tensor, reach: int, draws: tf.Tensor) -> tf.Tensor:
    """Moves one frame by up to `reach`, stretching the real frames on either side of it linearly."""
    last = lengths - 1
    old = reach + _pick(draws[0], tf.maximum(last - 2 * reach, 0))
    new = tf.maximum(tf.minimum(old + _pick(draws[1], 2 * reach) - reach, last - 1), 1)
    places = tf.range(tf.shape(batch)[1])[None]
    warped = (places < last) & (lengths > 2 * reach)
    place, old, new, end = (tf.cast(value, tf.float32) for value in (places, old, new, last))
    origin = tf.where(place <= new, place * old / new, old + (place - new) * (end - old) / tf.maximum(end - new, 1))
    origin = tf.where(warped, origin, place)
    below = tf.cast(origin, tf.int32)
    above = tf.where(warped, tf.minimum(below + 1, last), below)
    share = tf.cast(origin - tf.floor(origin), batch.dtype)[..., None]
    lower = tf.gather(batch, below, batch_dims=1)
    return lower + share * (tf.gather(batch, above, batch_dims=1) - lower)


@tf.autograph.experimental.do_not_convert
def augment_element(element: Any, policy: str | Policy, seed: tf.Tensor) -> Any:
    """Augments a bare spectrogram, the first item of a tuple, or the input spectrogram of a dict."""
    if isinstance(element, tuple):
        return (augment_element(element[0], policy, seed), *element[1:])
    if not isinstance(element, Mapping):
        return spec_augment(element, None, policy, seed)
    for name, length in INPUT_SPECTROGRAMS.items():
        if name in element:
            return {**element, name: spec_augment(element[name], element.get(length), policy, seed)}
    raise UsageError(f"SpecAugment needs a feature named {' or '.join(INPUT_SPECTROGRAMS)}; found {sorted(element)}.")


def augment(dataset: tf.data.Dataset, policy: str | Policy, *, seed: int = 0) -> tf.data.Dataset:
    """SpecAugment over your own dataset, with new masks for each example and each pass.

    Elements are spectrograms, tuples that start with one, or dicts with `spectrogram` and,
    where there is padding, `spectrogram_length`. They may be batched.
    """
    seeds = tf.data.Dataset.random(seed=seed, rerandomize_each_iteration=True).batch(2, drop_remainder=True)
    return tf.data.Dataset.zip(dataset, seeds).map(
        lambda element, drawn: augment_element(element, policy, drawn), num_parallel_calls=tf.data.AUTOTUNE
    )
