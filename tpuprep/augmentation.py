"""`tpuprep.Augment`: what is done to stored waveforms in training. `features/perturbing.py` does it."""

import dataclasses
import math
import numbers
import os
from collections.abc import Sequence
from typing import Any

from tpuprep.errors import UsageError
from tpuprep.manifest import Manifest, stored_waveforms


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augment:
    """Changes to the sound, drawn anew for each example and epoch, and made in this order.

    Attributes:
        speed: Factors to choose among, such as (0.9, 1.0, 1.1). Pitch changes with speed.
        shift_ms: The furthest that a clip moves in time, such as 100.
        noise: A folder of audio files, or True for the corpus's own background noise.
        noise_odds: The share of the clips that get noise.
        snr_db: The clip's power over the noise's: the lowest and the highest, or one value.
        gain_db: The lowest and the highest change of level. One value, such as 6, means from -6 to 6.
    """

    speed: Sequence[float] = ()
    shift_ms: float = 0.0
    noise: str | os.PathLike[str] | bool = False
    noise_odds: float = 0.5
    snr_db: float | tuple[float, float] = (10.0, 20.0)
    gain_db: float | tuple[float, float] = 0.0

    def __post_init__(self) -> None:
        _check("speed", self.speed, self.speeds, 0.5, 2, "factors from 0.5 to 2, such as (0.9, 1.0, 1.1)")
        _check("shift_ms", self.shift_ms, [self.shift_ms], 0, math.inf, "milliseconds, such as 100")
        _check("noise_odds", self.noise_odds, [self.noise_odds], 0, 1, "a share from 0 to 1")
        for name, bounds in (("snr_db", self.snr_range), ("gain_db", self.gain_range)):
            _check(name, getattr(self, name), bounds, -100, 100, "decibels from -100 to 100")
            if len(bounds) != 2 or bounds[0] > bounds[1]:
                raise UsageError(f"Augment's {name} is {getattr(self, name)!r}. Give one value, or (lowest, highest).")
        if not self.noise and (self.snr_range, self.noise_odds) != ((10, 20), 0.5):
            raise UsageError("Augment's snr_db and noise_odds are for noise. Give noise=FOLDER or noise=True too.")
        if not (self.speeds or self.shift_ms or self.noise or any(self.gain_range)):
            raise UsageError("This Augment would change nothing. Give speed, shift_ms, noise or gain_db.")

    @property
    def speeds(self) -> tuple[float, ...]:
        return _as_tuple(self.speed)

    @property
    def snr_range(self) -> tuple[float, ...]:
        return _as_tuple(self.snr_db) * (2 if isinstance(self.snr_db, numbers.Real) else 1)

    @property
    def gain_range(self) -> tuple[float, ...]:
        gain: Any = self.gain_db
        return (-abs(gain), abs(gain)) if isinstance(self.gain_db, numbers.Real) else _as_tuple(gain)


def check_suits(augment: Augment, manifest: Manifest) -> None:
    if not isinstance(augment, Augment):
        raise UsageError(f"augment is {augment!r}. Give a tpuprep.Augment; a SpecAugment policy goes to spec_augment.")
    if not stored_waveforms(manifest):
        raise UsageError("augment changes samples, and this dataset has none. Prepare its audio with --store waveform.")
    if manifest["settings"].get("timestamps") and (augment.speeds or augment.shift_ms):
        raise UsageError("Augment's speed and shift_ms would make this dataset's timestamps wrong. Leave them out.")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if hasattr(value, "__iter__") else (value,)


def _check(name: str, given: Any, values: Sequence[Any], least: float, most: float, wanted: str) -> None:
    if not all(
        isinstance(value, numbers.Real) and math.isfinite(value) and least <= float(value) <= most for value in values
    ):
        raise UsageError(f"Augment's {name} is {given!r}. Give {wanted}.")
