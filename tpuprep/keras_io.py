"""Batches as the (inputs, target, sample weight) that `model.fit` takes."""

from collections.abc import Sequence
from typing import Any

from tpuprep.conventions import Features, conventions
from tpuprep.errors import UsageError, suggest
from tpuprep.manifest import Manifest

Names = str | Sequence[str]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def select(batch: Features, names: Names, manifest: Manifest) -> Any:
    """One feature, or a dict of several. A keyword spectrogram gains the channel axis that Conv2D wants."""
    if not isinstance(names, str):
        return {name: select(batch, name, manifest) for name in names}
    if names not in batch:
        raise UsageError(f"There is no feature {names!r}.{suggest(names, batch)} There are: {', '.join(batch)}.")
    return batch[names][..., None] if names in conventions(manifest).with_channel_axis else batch[names]


def sample_weight(batch: Features, target: Names, manifest: Manifest) -> Any:
    """Zero on padding rows and, for a loss that is taken at each position, on padding positions."""
    if not isinstance(target, str):
        return {name: sample_weight(batch, name, manifest) for name in target}
    positions = conventions(manifest).position_weights(batch, target)
    return batch["weight"] if positions is None else batch["weight"][:, None] * positions
