"""A label's name to its id and its one-hot vector."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.manifest_types import GraphInput
from transforms.recipe import Analyzers, Tensors, VocabularyRule, fixed_lookup

SILENCE, UNKNOWN = "_silence_", "_unknown_"


@dataclasses.dataclass(frozen=True)
class LabelStep:
    """`classes` fixes the labels and their order; without it they are collected and sorted. Any other gets -1."""

    name: str
    classes: tuple[str, ...] | None
    store_one_hot: bool = False

    def inputs(self) -> dict[str, GraphInput]:
        outputs = [self.name, f"{self.name}_one_hot"] if self.store_one_hot else [self.name]
        return {self.name: {"kind": "label", "dtype": "string", "shape": [], "outputs": outputs}}

    def analysed(self) -> list[str]:
        return [] if self.classes else [self.name]

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        if self.classes:
            lookup = fixed_lookup(self.classes)
        else:
            lookup = analyzers.vocabulary(inputs[self.name], VocabularyRule(self.name, by_name=True))
        ids = tf.reshape(lookup.ids(inputs[self.name]), [-1])
        if self.classes and UNKNOWN in self.classes:
            ids = tf.where(ids < 0, tf.constant(self.classes.index(UNKNOWN), tf.int64), ids)
        one_hot = {f"{self.name}_one_hot": tf.one_hot(ids, lookup.size)} if self.store_one_hot else {}
        return {self.name: ids, **one_hot}


@dataclasses.dataclass(frozen=True)
class MultiLabelStep:
    """Several labels with a `separator` between them, to one multi-hot vector. One that is no class sets nothing."""

    name: str
    classes: tuple[str, ...]
    separator: str

    def inputs(self) -> dict[str, GraphInput]:
        return {self.name: {"kind": "label", "dtype": "string", "shape": [], "outputs": [f"{self.name}_one_hot"]}}

    def analysed(self) -> list[str]:
        return []

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        cells = tf.strings.split(inputs[self.name], self.separator)
        labels = tf.strings.strip(cells.values)
        ids = LabelStep(self.name, self.classes).apply({self.name: labels}, analyzers)[self.name]
        each = tf.one_hot(tf.where(labels == "", tf.constant(-1, tf.int64), ids), len(self.classes))
        counts = tf.math.unsorted_segment_sum(each, cells.value_rowids(), cells.nrows())
        return {f"{self.name}_one_hot": tf.ensure_shape(tf.minimum(counts, 1), [None, len(self.classes)])}
