"""Batches as the (inputs, target, sample weight) that `model.fit` takes."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tpuprep.derived import Features
from tpuprep.errors import UsageError, suggest
from tpuprep.manifest import Manifest

Names = str | Sequence[str]

_PACKING = ["source_segment_ids", "source_positions", "target_segment_ids", "target_positions"]
_BY_TOKEN = ("target_ids", "target_one_hot")
_BY_FRAME = ("target_spectrogram", "stop")


def default_names(manifest: Manifest) -> tuple[Names | None, str | None]:
    """The inputs and the target of a job's usual model."""
    match manifest["job"]:
        case "keywords":
            return "spectrogram", "label"
        case "translation":
            packing = _PACKING if manifest["settings"]["pack"] else []
            return ["source_ids", "source_mask", "decoder_input_ids", *packing], "target_ids"
        case "asr":
            return "spectrogram" if manifest["settings"]["ctc"] else ["spectrogram", "decoder_input_ids"], "target_ids"
        case "speech-pairs":
            return ["source_spectrogram", "decoder_input_spectrogram"], "target_spectrogram"
    return None, None


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def select(batch: Features, names: Names, manifest: Manifest) -> Any:
    """One feature, or a dict of several. A keyword spectrogram gains the channel axis that Conv2D wants."""
    if not isinstance(names, str):
        return {name: select(batch, name, manifest) for name in names}
    if names not in batch:
        raise UsageError(f"There is no feature {names!r}.{suggest(names, batch)} There are: {', '.join(batch)}.")
    return batch[names][..., None] if (manifest["job"], names) == ("keywords", "spectrogram") else batch[names]


def sample_weight(batch: Features, target: Names, manifest: Manifest) -> Any:
    """Zero on padding rows and, for a loss that is taken at each position, on padding positions."""
    if not isinstance(target, str):
        return {name: sample_weight(batch, name, manifest) for name in target}
    job, weight = manifest["job"], batch["weight"]
    whole_sequence = job == "asr" and manifest["settings"]["ctc"] and target == "target_ids"
    if job in ("translation", "asr") and target in _BY_TOKEN and not whole_sequence:
        return weight[:, None] * tf.cast(batch["target_mask"], tf.float32)
    if job == "speech-pairs" and target in _BY_FRAME:
        return weight[:, None] * tf.sequence_mask(batch["target_length"], tf.shape(batch[target])[1], tf.float32)
    return weight
