"""`tpuprep inspect`."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from launch.summary import feature_table, finding_lines, split_table, vocabulary_line
from tpuprep.data import PreparedData
from tpuprep.manifest import TRAIN, is_decoder, unused_lines

_EXAMPLES = 3
_MODEL_CLASSES = {
    "input_features": "AutoModelForSpeechSeq2Seq",
    "input_values": "AutoModelForCTC",
    "input_ids": "AutoModelForSeq2SeqLM",
}


def examples(data: PreparedData) -> list[dict[str, Any]]:
    """The first few records of the first split, with ids decoded and large arrays left as their range."""
    split, vocabularies = _first_split(data), data.manifest["vocabularies"]
    batches = data.numpy_iterator(split, 1, shuffle=False, repeat=False, strings=True, one_hot=False)
    shown = []
    for _, batch in zip(range(_EXAMPLES), batches, strict=False):
        example: dict[str, Any] = {}
        for name, feature in data.manifest["features"].items():
            if name not in batch:
                continue
            value, vocabulary = batch[name][0], feature.get("vocabulary")
            if feature["role"] in ("label", "multi_hot") or name == f"{vocabulary}_ids":
                example[name] = data.decode(value, vocabulary)
            elif isinstance(value, bytes):
                example[name] = value.decode(errors="replace")
            elif not np.ndim(value):
                example[name] = value.item()
            elif value.dtype != object and (value.dtype.kind == "f" or not vocabularies):
                example[name] = {"shape": list(value.shape), "min": value.min().item(), "max": value.max().item()}
        shown.append(example)
    return shown


def snippet(data: PreparedData) -> list[str]:
    split = _first_split(data)
    size = min(128, max(data.splits[split] // len(data.shapes()), 1))
    if "model" in data.manifest and (is_decoder(data.manifest) or not data.manifest["settings"].get("pack")):
        return _model_snippet(data, split, min(size, 8))
    return [
        "import tpuprep",
        f"data = tpuprep.load({data.directory!r})",
        f"batches = data.dataset({split!r}, batch_size={size})",
        f"steps = data.steps({split!r}, {size})  # For PyTorch: data.torch_dataset({split!r})",
    ]


def _model_snippet(data: PreparedData, split: str, size: int) -> list[str]:
    model, target = data.manifest["model"], data.manifest["vocabularies"]["target"]
    given = [repr(model["name"]), *([f"revision={model['revision']!r}"] if model["revision"] else [])]
    if has_new_vocab := data.manifest["settings"].get("new_vocab"):
        given += [f"vocab_size={target['size']}, pad_token_id={target['pad_id']}, ignore_mismatched_sizes=True"]
    elif model["input"] == "input_values" and (
        language := model.get("language", data.manifest["settings"]["language"])
    ):
        given += [f"target_lang={language!r}, ignore_mismatched_sizes=True"]  # MMS has an adapter for each language.
    call, result = "model(**batch)", "loss"
    if model.get("is_encoder"):
        call, result = "model(batch['input_ids'], batch['attention_mask'])", "last_hidden_state"
    kind = "AutoModel" if model.get("is_encoder") else _MODEL_CLASSES[model["input"]]
    kind = "AutoModelForCausalLM" if is_decoder(data.manifest) else kind
    return [
        "import torch, tpuprep, transformers",
        f"data = tpuprep.load({data.directory!r})",
        f"model = transformers.{kind}.from_pretrained({', '.join(given)})",
        # A head of the same size would be kept, with its ids in the old order.
        *(["model.lm_head.reset_parameters()"] if has_new_vocab else []),
        f"examples = data.torch_dataset({split!r}, trim=True)",
        f"batch = next(iter(torch.utils.data.DataLoader(examples, {size}, collate_fn=examples.collate)))",
        f"print({call}.{result})",
    ]


def as_json(data: PreparedData) -> str:
    return json.dumps(data.manifest | {"examples": examples(data), "python": "\n".join(snippet(data))}, indent=1)


def as_text(data: PreparedData) -> Iterator[str]:
    manifest = data.manifest
    yield f"{data.directory}: tpuprep {manifest['job']}, format version {manifest['format_version']}"
    yield from split_table(manifest)
    yield "Features:"
    yield from feature_table(manifest["features"], manifest["buckets"])
    yield from vocabulary_line(manifest)
    for number, example in enumerate(examples(data), 1):
        yield f"Example {number} of {_first_split(data)}:"
        for name, value in example.items():
            text = f"from {value['min']:.4g} to {value['max']:.4g}" if isinstance(value, dict) else str(value)
            yield f"  {name}: {text}"
    yield from finding_lines(manifest, data.directory)
    yield from (f"Not used: {line}" for line in unused_lines(manifest))
    yield from (f"Warning: {warning}" for warning in manifest["warnings"])
    yield "To load it:"
    yield from (f"  {line}" for line in snippet(data))


def _first_split(data: PreparedData) -> str:
    return min((name for name, count in data.splits.items() if count), key=lambda name: name != TRAIN)
