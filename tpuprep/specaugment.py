"""SpecAugment (Park et al., 2019) without state: it runs on NumPy arrays, in graphs and under XLA."""

import dataclasses
from typing import Any

from tpuprep.errors import UsageError
from tpuprep.features.ops import Array, ops_for, type_name

_MOST_ADAPTIVE_MASKS = 20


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


def as_policy(policy: str | Policy) -> Policy:
    return policy if isinstance(policy, Policy) else Policy.named(policy)


def masked(batch: Array, lengths: Array, policy: Policy, seed: Array) -> Array:
    """[batch, frames, bins], with the first `lengths` frames of each example warped and masked."""
    ops, dtype = ops_for(batch), type_name(batch)
    count, frames, bins = (ops.shape(batch)[axis] for axis in range(3))
    lengths = ops.minimum(ops.maximum(ops.cast(lengths, "int32"), 0), frames)[:, None]
    real = ops.range(frames)[None] < lengths

    time_masks = _MOST_ADAPTIVE_MASKS if policy.time_masks_per_frame else policy.time_masks
    first_time_mask = 1 + policy.frequency_masks
    draws = ops.uniform([2, count, first_time_mask + time_masks], seed)

    fill = ops.cast(0, dtype)
    if policy.fill == "mean":
        total = ops.sum(ops.where(real, ops.sum(batch, 2), fill), 1, keepdims=True)
        fill = (total / ops.cast(ops.maximum(lengths * bins, 1), dtype))[..., None]
    if policy.time_warp:
        batch = _warp(batch, lengths, policy.time_warp, draws[..., :1])

    widest_band = policy.frequency_width * bins // (policy.reference_bins or ops.maximum(bins, 1))
    bands = _spans(draws[..., 1:first_time_mask], ops.minimum(widest_band, bins), bins, bins)
    widest_span = _share(policy.time_share, lengths)
    if policy.time_width is not None:
        widest_span = ops.minimum(widest_span, policy.time_width)
    if policy.time_masks_per_frame:
        is_used = ops.range(time_masks)[None] < _share(policy.time_masks_per_frame, lengths)
        widest_span = widest_span * ops.cast(is_used, "int32")
    spans = _spans(draws[..., first_time_mask:], widest_span, lengths, frames)
    return ops.where(spans[:, :, None] | (real[:, :, None] & bands[:, None, :]), fill, batch)


def _share(share: float, lengths: Array) -> Array:
    ops = ops_for(lengths)
    # The nudge keeps float32 from taking floor(0.04 x 25) for 0.
    return ops.cast(share * ops.cast(lengths, "float32") + 1e-4, "int32")


def _pick(draws: Array, most: Array) -> Array:
    """Uniform draws in [0, 1) as integers from 0 to `most`."""
    ops = ops_for(draws)
    return ops.minimum(ops.cast(draws * ops.cast(most + 1, "float32"), "int32"), most)


def _spans(draws: Array, widest: Array, room: Array, size: Array) -> Array:
    """[batch, size]: true inside any of the drawn spans, which all lie in the first `room` places."""
    ops, widths = ops_for(draws), _pick(draws[0], widest)
    starts, places = _pick(draws[1], room - widths), ops.range(size)
    return ops.any((places >= starts[..., None]) & (places < (starts + widths)[..., None]), 1)


def _warp(batch: Array, lengths: Array, reach: int, draws: Array) -> Array:
    """Moves one frame by up to `reach`, stretching the real frames on either side of it linearly."""
    ops, last = ops_for(batch), lengths - 1
    old = reach + _pick(draws[0], ops.maximum(last - 2 * reach, 0))
    new = ops.maximum(ops.minimum(old + _pick(draws[1], 2 * reach) - reach, last - 1), 1)
    places = ops.range(ops.shape(batch)[1])[None]
    warped = (places < last) & (lengths > 2 * reach)
    place, old, new, end = (ops.cast(value, "float32") for value in (places, old, new, last))
    origin = ops.where(place <= new, place * old / new, old + (place - new) * (end - old) / ops.maximum(end - new, 1))
    origin = ops.where(warped, origin, place)
    below = ops.cast(origin, "int32")
    above = ops.where(warped, ops.minimum(below + 1, last), below)
    share = ops.cast(origin - ops.floor(origin), type_name(batch))[..., None]
    lower = ops.take_in_rows(batch, below)
    return lower + share * (ops.take_in_rows(batch, above) - lower)
