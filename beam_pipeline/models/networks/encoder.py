"""A sentence encoder, with the pooling and any further layers that its `modules.json` lists."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
import transformers
from transformers import AutoModel

from beam_pipeline.models.networks.base import Network

_TOKENS_AT_ONCE = 1024
_MOST_TOKENS = 512
_POOLINGS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": lambda states, mask: (states * mask).sum(1) / mask.sum(1),
    "lasttoken": lambda states, mask: states[torch.arange(len(states)), mask.sum(1)[:, 0] - 1],
}


class SentenceEncoder(Network):
    def __init__(self, name: str, revision: str | None) -> None:
        super().__init__(AutoModel, name, revision)
        self._tokenizer = self.loaded(transformers.AutoTokenizer, padding_side="right")
        limit = self._json("sentence_bert_config.json", {}).get("max_seq_length") or self._tokenizer.model_max_length
        self._most_tokens, self._poolings, self._layers = min(limit, _MOST_TOKENS), ["mean"], torch.nn.Sequential()
        for module in self._json("modules.json", []):
            match module["type"].rpartition(".")[2]:
                case "Pooling":
                    self._poolings = _poolings_in(self._json(f"{module['path']}/config.json"))
                case "Dense":
                    self._layers += self._dense(module["path"])
                case "Transformer" | "Normalize":
                    pass
                case other:
                    raise ValueError(f"its module {other} is not known")

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of length 1 for each."""
        vectors: dict[int, np.ndarray] = {}
        with self.lock, torch.inference_mode():
            ids = self._tokenizer(list(texts), truncation=True, max_length=self._most_tokens)["input_ids"]
            for batch in self.batches(list(map(len, ids)), _TOKENS_AT_ONCE):
                given = self._tokenizer.pad({"input_ids": [ids[n] for n in batch]}, return_tensors="pt").to(self.device)
                states, mask = self.model(**given).last_hidden_state.float(), given["attention_mask"][..., None]
                pooled = torch.cat([_POOLINGS[name](states, mask) for name in self._poolings], 1)
                vectors.update(
                    zip(batch, torch.nn.functional.normalize(self._layers(pooled)).cpu().numpy(), strict=True)
                )
        return np.stack([vectors[number] for number in range(len(texts))])

    def _dense(self, folder: str) -> torch.nn.Sequential:
        config = self._json(f"{folder}/config.json")
        linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
        weights = safetensors.torch.load_file(self._file(f"{folder}/model.safetensors"))
        linear.load_state_dict({name.removeprefix("linear."): value for name, value in weights.items()})
        activations = {
            "Tanh": torch.nn.Tanh,
            "Identity": torch.nn.Identity,
            "ReLU": torch.nn.ReLU,
            "GELU": torch.nn.GELU,
        }
        return torch.nn.Sequential(linear, activations[config["activation_function"].rpartition(".")[2]]()).to(
            self.device
        )

    def _file(self, file: str) -> str:
        if os.path.isdir(self.name):
            return f"{self.name}/{file}"
        return huggingface_hub.hf_hub_download(self.name, file, revision=self._revision)

    def _json(self, file: str, if_missing: Any = None) -> Any:
        try:
            with open(self._file(file), "rb") as opened:
                return json.load(opened)
        except (OSError, huggingface_hub.errors.EntryNotFoundError):
            if if_missing is None:
                raise
            return if_missing


def _poolings_in(config: dict[str, Any]) -> list[str]:
    """Older files have a switch for each, such as pooling_mode_mean_tokens."""
    switched = [name.split("_")[2] for name, is_on in config.items() if name.startswith("pooling_mode_") and is_on]
    named = config.get("pooling_mode") or switched
    if unknown := set(names := [named] if isinstance(named, str) else named) - _POOLINGS.keys():
        raise ValueError(f"its pooling, {min(unknown)}, is not known")
    return names
