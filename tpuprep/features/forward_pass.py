"""`names=`: batches as the keyword arguments of a pretrained model's forward pass, or of its `generate`."""

from typing import Any

from tpuprep.errors import UsageError
from tpuprep.features.ops import Features, ops_for, sequence_mask, type_name
from tpuprep.features.prompted import shifted_left
from tpuprep.manifest import TRAIN, Manifest, is_decoder

IGNORED = -100  # A label that takes no loss.
_NAMES = ("transformers", "generate", "maxtext")


def check_names(names: str | None, manifest: Manifest, one_hot: bool | None, split: str) -> None:
    if names is None:
        return
    if names not in _NAMES:
        raise UsageError(f'names is {names!r}. Give "transformers", "generate" or "maxtext", or leave it out.')
    if "model" not in manifest:
        raise UsageError(f'names="{names}" follows a pretrained model. Prepare the dataset with --model.')
    if names == "maxtext" and not is_decoder(manifest):
        raise UsageError(f'names="maxtext" is for a decoder-only model, and {manifest["model"]["name"]} is none.')
    if manifest["settings"].get("pack") and names == "transformers" and not is_decoder(manifest):
        raise UsageError("Transformers would take the pairs of a packed row for one. Prepare it without --pack.")
    if manifest["settings"].get("pack") and names == "generate" and split == TRAIN:
        raise UsageError("A packed row of train holds several sources. Generate for another split.")
    if one_hot:
        raise UsageError(f'With names="{names}" the labels are ids. Leave one_hot out.')


def arguments(batch: Features, manifest: Manifest, names: str, keeps_shape: bool, strings: bool) -> Features:
    """A row that only fills a batch has no labels. CTC takes a loss even so, so there it goes unless `keeps_shape`."""
    ops = ops_for(batch["weight"])
    found = (_of_decoder if is_decoder(manifest) else _of_encoder)(batch, manifest, names)
    if names != "maxtext":  # PyTorch's losses take no other integers.
        found = {n: ops.cast(value, "int64") if "int" in type_name(value) else value for n, value in found.items()}
    if strings:
        found |= {
            name: value for name, value in batch.items() if type_name(value) == "string" or name in ("index", "weight")
        }
    if is_ctc(manifest) and not keeps_shape:
        return {name: ops.rows_where(value, batch["weight"] > 0) for name, value in found.items()}
    return found | {name: ops.cast(value, "bool") for name, value in switches(manifest, names).items()}


def _of_encoder(batch: Features, manifest: Manifest, names: str) -> Features:
    model, ops = manifest["model"], ops_for(batch["weight"])
    if model["input"] == "input_ids":
        found = {"input_ids": batch["source_ids"], "attention_mask": batch["source_mask"]}
    else:
        frames = batch["spectrogram"]
        found = {model["input"]: frames[..., 0] if is_ctc(manifest) else ops.transpose(frames, [0, 2, 1])}
        if model["attention_mask"]:  # The model cannot work out the frames of a row that has no samples.
            lengths = ops.where(batch["weight"] > 0, batch["spectrogram_length"], frames.shape[1])
            found["attention_mask"] = sequence_mask(lengths, frames.shape[1], "int32")
    if names == "generate":
        return found
    found = {"labels": ops.where(batch["target_mask"] > 0, batch["target_ids"], IGNORED)} | found
    return found if is_ctc(manifest) else found | {"decoder_input_ids": batch["decoder_input_ids"]}


def _of_decoder(batch: Features, manifest: Manifest, names: str) -> Features:
    ops, segments = ops_for(batch["weight"]), batch["segment_ids"]
    if names == "generate":
        return {"input_ids": batch["prompt_ids"], "attention_mask": batch["prompt_mask"]}
    if names == "maxtext":
        return {
            "inputs": batch["input_ids"],
            "inputs_segmentation": segments,
            "inputs_position": batch["positions"],
            "targets": batch["next_ids"],
            "targets_segmentation": segments * shifted_left(batch["completion_mask"]),
            "targets_position": batch["positions"],
        }
    labels = ops.where(batch["completion_mask"] > 0, batch["input_ids"], IGNORED)
    if manifest["settings"]["pack"]:
        return {"input_ids": batch["input_ids"], "position_ids": batch["positions"], "labels": labels}
    return {"input_ids": batch["input_ids"], "attention_mask": segments, "labels": labels}


def switches(manifest: Manifest, names: str | None) -> dict[str, Any]:
    """The arguments that are for a whole batch. Transformers keeps packed pairs apart only where it has no cache."""
    return {"use_cache": False} if names == "transformers" and manifest["settings"].get("pack") else {}


def sequences(manifest: Manifest) -> list[tuple[str, ...]]:
    """The arguments that have a value for each token, in groups that must keep one length."""
    if is_decoder(manifest):
        return [("input_ids", "attention_mask", "position_ids", "labels")]
    sources = [("input_ids", "attention_mask")] if manifest["model"]["input"] == "input_ids" else []
    return [*sources, ("labels", "decoder_input_ids")]


def is_padded_in_front(feature: str, manifest: Manifest, names: str | None) -> bool:
    return is_decoder(manifest) and (names == "generate" or feature in ("prompt_ids", "prompt_mask"))


def is_ctc(manifest: Manifest) -> bool:
    return manifest.get("model", {}).get("input") == "input_values"
