"""Values that pass through the graph as they are."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.manifest_types import GraphInput
from transforms.recipe import Analyzers, Tensors, text_input


@dataclasses.dataclass(frozen=True)
class ArrayStep:
    """With `stored_depth`, the row's one-hot form is stored beside it."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    stored_depth: int | None

    def inputs(self) -> dict[str, GraphInput]:
        outputs = [self.name, f"{self.name}_one_hot"] if self.stored_depth else [self.name]
        return {self.name: {"kind": "array", "dtype": self.dtype, "shape": list(self.shape), "outputs": outputs}}

    def analysed(self) -> list[str]:
        return []

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        outputs = {self.name: tf.identity(inputs[self.name])}
        if self.stored_depth:
            outputs[f"{self.name}_one_hot"] = tf.one_hot(inputs[self.name], self.stored_depth)
        return outputs


@dataclasses.dataclass(frozen=True)
class TextInputStep:
    """A text that is stored as it came. It gives no output, and is an input so that the user's functions can see it."""

    name: str

    def inputs(self) -> dict[str, GraphInput]:
        return {self.name: text_input()}

    def analysed(self) -> list[str]:
        return []

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        return {}
