"""What the models of Transformers share: safe loading, the device, and batches by length."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

_TIMES_AS_MUCH_ON_A_GPU = 8


class Network:
    """A subclass takes `lock` while it runs the model."""

    def __init__(self, auto_class: Any, name: str, revision: str | None, **options: Any) -> None:
        self.name, self._revision, self.lock = name, revision, threading.Lock()
        self.device, self.dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        model, report = self.loaded(
            auto_class, use_safetensors=True, dtype=self.dtype, output_loading_info=True, **options
        )
        # These two play no part in inference, and many checkpoints lack them.
        if missing := [key for key in report["missing_keys"] if "masked_spec_embed" not in key and "pooler" not in key]:
            raise ValueError(f"its weights lack {min(missing)}")
        self.model = model.to(self.device).eval()

    def loaded(self, auto_class: Any, **options: Any) -> Any:
        return auto_class.from_pretrained(self.name, revision=self._revision, trust_remote_code=False, **options)

    def on_device(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else tensor.dtype)

    def batches(self, lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
        """The numbers of items of like length, so that each batch, padded, has at most `budget` on a CPU."""
        order = np.argsort(lengths, kind="stable")[::-1].tolist()
        budget *= _TIMES_AS_MUCH_ON_A_GPU if self.device == "cuda" else 1
        while order:
            size = max(budget // max(lengths[order[0]], 1), 1)
            yield order[:size]
            del order[:size]
