"""A label's name to its id and its one-hot vector."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from transforms.recipe import Analyzers, Tensors, VocabularyRule, fixed_lookup

SILENCE, UNKNOWN = "_silence_", "_unknown_"


@dataclasses.dataclass(frozen=True)
class LabelPart:
    """`classes` fixes the labels and their order; without it they are collected and sorted."""

    classes: tuple[str, ...] | None
    store_one_hot: bool

    def inputs(self) -> dict[str, dict[str, Any]]:
        outputs = ["label", "label_one_hot"] if self.store_one_hot else ["label"]
        return {"label": {"kind": "label", "dtype": "string", "shape": [], "outputs": outputs}}

    def analysed(self) -> list[str]:
        return [] if self.classes else ["label"]

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        if self.classes:
            lookup = fixed_lookup(self.classes)
        else:
            lookup = analyzers.vocabulary(inputs["label"], VocabularyRule("label", by_name=True))
        ids = tf.reshape(lookup.ids(inputs["label"]), [-1])
        if self.classes and UNKNOWN in self.classes:
            ids = tf.where(ids < 0, tf.constant(self.classes.index(UNKNOWN), tf.int64), ids)
        return {"label": ids, "label_one_hot": tf.one_hot(ids, lookup.size)} if self.store_one_hot else {"label": ids}
