"""A job's `preprocessing_fn` is a list of steps, each of which turns some inputs into some stored features."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tpuprep.manifest_types import GraphInput

Tensors = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class VocabularyRule:
    """How counted tokens become a vocabulary.

    Attributes:
        name: The name of its file.
        reserved: The first entries, whatever the counts.
        size: An upper bound, the reserved entries included.
        min_count: Rarer tokens are left out.
        by_name: Sorted order. Otherwise the order is falling frequency, with ties in sorted order.
    """

    name: str
    reserved: tuple[str, ...] = ()
    size: int | None = None
    min_count: int = 1
    by_name: bool = False


class Lookup(NamedTuple):
    """A vocabulary in the graph. `ids` gives -1 for a token that it lacks."""

    ids: Callable[[tf.Tensor], tf.Tensor]
    size: int


class Analyzers(Protocol):
    """What needs a full pass over the corpus. The pipeline supplies tf.Transform's analysers."""

    def vocabulary(self, tokens: tf.Tensor, rule: VocabularyRule) -> Lookup: ...

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        """The sum along the first axis, over every batch."""


class GraphStep(Protocol):
    """One piece of the transform graph."""

    def inputs(self) -> dict[str, GraphInput]:
        """Each input's `kind`, `dtype`, `shape` and `outputs`, as `dataset.json` records them."""

    def analysed(self) -> list[str]:
        """The inputs that an analyser reads."""

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors: ...


def text_input(*outputs: str) -> GraphInput:
    return {"kind": "text", "dtype": "string", "shape": [], "outputs": list(outputs)}


def graph_inputs(steps: Sequence[GraphStep]) -> dict[str, GraphInput]:
    return {name: info for step in steps for name, info in step.inputs().items()}


def preprocess(steps: Sequence[GraphStep], analyzers: Analyzers, inputs: Mapping[str, Any]) -> Tensors:
    return {name: value for step in steps for name, value in step.apply(inputs, analyzers).items()}


def fixed_lookup(tokens: Sequence[str], hidden: Collection[int | None] = ()) -> Lookup:
    """A vocabulary that is known beforehand. No text finds the ids in `hidden`."""
    ids: dict[str, int] = {}
    for number, token in enumerate(tokens):
        if number not in hidden:
            ids.setdefault(token, number)
    with tf.init_scope():
        entries = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()), tf.string, tf.int64)
        table = tf.lookup.StaticHashTable(entries, -1)
    return Lookup(table.lookup, len(tokens))
