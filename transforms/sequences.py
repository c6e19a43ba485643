"""Sentences to padded ids, masks, decoder inputs and one-hot targets."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.conventions import shift_right
from transforms.recipe import Analyzers, Tensors, VocabularyRule
from transforms.tokenizers import SPECIALS, Tokenizer

SHARED = "shared"


@dataclasses.dataclass(frozen=True)
class Side:
    """One text of an example.

    Attributes:
        name: 'source' or 'target', which names its features and its vocabulary.
        column: The graph's input.
        ends: Whether its ids close with the end token.
    """

    name: str
    column: str
    tokenizer: Tokenizer
    ends: bool = True

    @property
    def starts(self) -> bool:
        """A BERT encoder wants [CLS] first. A target's start token is in the decoder input instead."""
        return self.name == "source" and self.tokenizer.kind == "bert"

    @property
    def specials(self) -> int:
        return self.starts + self.ends


@dataclasses.dataclass(frozen=True, kw_only=True)
class SequenceStep:
    """All the sides of an example, since they may share a vocabulary and are dropped together.

    Attributes:
        masks: Store masks and the decoder input, as translation does, and not just a length.
        count_overlong: Whether over-long examples are kept, and so count towards a vocabulary.
    """

    sides: tuple[Side, ...]
    max_length: int
    masks: bool
    store_one_hot: bool
    vocab_size: int
    min_count: int
    shared_vocab: bool
    count_overlong: bool

    def inputs(self) -> dict[str, dict[str, Any]]:
        return {
            side.column: {"kind": "text", "dtype": "string", "shape": [], "outputs": self._outputs(side)}
            for side in self.sides
        }

    def analysed(self) -> list[str]:
        return [side.column for side in self.sides] if any(side.tokenizer.counted for side in self.sides) else []

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        tokens = {
            side: (side.tokenizer.pieces if side.tokenizer.counted else side.tokenizer.ids)(inputs[side.column])
            for side in self.sides
        }
        counted = [side for side in self.sides if side.tokenizer.counted]
        sizes = {side: (side.tokenizer.vocabulary or b"").count(b"\n") for side in self.sides}
        kept = {side: tokens[side].values for side in counted}
        if counted and not self.count_overlong:
            fits = [tokens[side].row_lengths() + side.specials <= self.max_length for side in self.sides]
            kept = {side: _values_of(tokens[side], tf.reduce_all(fits, axis=0)) for side in counted}
        for sharers in [counted] if self.shared_vocab and counted else [[side] for side in counted]:
            name = SHARED if self.shared_vocab else sharers[0].name
            rule = VocabularyRule(name, SPECIALS, self.vocab_size, self.min_count)
            lookup = analyzers.vocabulary(tf.concat([kept[side] for side in sharers], 0), rule)
            for side in sharers:
                tokens[side], sizes[side] = side.tokenizer.look_up(tokens[side], lookup), lookup.size
        return {name: value for side in self.sides for name, value in self._encode(side, tokens[side], sizes[side])}

    def _outputs(self, side: Side) -> list[str]:
        names = [f"{side.name}_ids", f"{side.name}_mask" if self.masks else f"{side.name}_length"]
        if side.name == "target":
            names += ["decoder_input_ids"] * self.masks + ["target_one_hot"] * self.store_one_hot
        return names

    def _encode(self, side: Side, tokens: tf.RaggedTensor, depth: int) -> list[tuple[str, tf.Tensor]]:
        """With a length of 4:  [7, 8] -> ids [7, 8, 3, 0], mask [1, 1, 1, 0];  [7, 8, 9, 6] -> ids [7, 8, 9, 3]."""
        tokenizer, room = side.tokenizer, self.max_length - side.specials
        ids = tokens.to_tensor(tokenizer.pad_id, shape=[None, room])
        lengths = tf.minimum(tokens.row_lengths(), room) + side.specials
        if side.starts:
            ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=tokenizer.start_id)
        places = tf.range(self.max_length, dtype=tf.int64)
        if side.ends:
            ids = tf.pad(ids, [[0, 0], [0, 1]], constant_values=tokenizer.pad_id)
            ids = tf.where(places == lengths[:, None] - 1, tf.constant(tokenizer.end_id, tf.int64), ids)
        ids = tf.ensure_shape(ids, [None, self.max_length])
        mask = tf.cast(places < lengths[:, None], tf.int64)
        values = [ids, mask if self.masks else lengths]
        if side.name == "target" and self.masks:
            assert tokenizer.start_id is not None
            values.append(shift_right(ids, mask, tokenizer.start_id, tokenizer.pad_id))
        if side.name == "target" and self.store_one_hot:
            values.append(tf.one_hot(ids, depth))
        return list(zip(self._outputs(side), values, strict=True))


def _values_of(tokens: tf.RaggedTensor, rows: tf.Tensor) -> tf.Tensor:
    """The tokens of the chosen rows. Copying strings is slow, and most batches lose no row."""
    return tf.cond(
        tf.reduce_all(rows),
        lambda: tokens.values,
        lambda: tf.boolean_mask(tokens.values, tf.gather(rows, tokens.value_rowids())),
    )
