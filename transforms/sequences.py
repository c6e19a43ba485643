"""Sentences to padded ids, masks, decoder inputs and one-hot targets."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tpuprep.cleaning import Cleaning
from tpuprep.features.conventions import shift_right
from tpuprep.manifest_types import GraphInput
from tpuprep.tracing import traced_once
from transforms.recipe import Analyzers, Tensors, VocabularyRule, fixed_lookup, text_input
from transforms.tokenizers import Tokenizer
from transforms.wording import Wording

SHARED = "shared"
OWN_LANGUAGE = -1  # Among the ids around a text, the place of the token for each example's own language.


class WrittenIn(NamedTuple):
    """The language of a text: a `code`, or the graph's `input` and the row's `column` that have each example's own.

    `choices` are the codes that may come, for an input that no other step has.
    """

    code: str = ""
    input: str = ""
    column: str = ""
    choices: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Side:
    """One text of an example.

    Attributes:
        name: 'source' or 'target', which names its features and its vocabulary.
        column: The graph's input.
        before, after: The ids that go around those of its text, such as a language and the end.
        wording: What goes around the text itself.
        casing: Has the user's case and spacing, where those must leave the wording as it is.
        language_input: The graph's input that says which token takes the place of OWN_LANGUAGE.
        languages: The id of that token, for each code.
        cleaning: What the text goes through first.
        written_in: Its language, where that matters to the cleaning.
    """

    name: str
    column: str
    tokenizer: Tokenizer
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    wording: Wording = Wording()
    casing: Tokenizer | None = None
    language_input: str = ""
    languages: tuple[tuple[str, int], ...] = ()
    cleaning: Cleaning = Cleaning()
    written_in: WrittenIn = WrittenIn()

    @property
    def specials(self) -> int:
        return len(self.before) + len(self.after)

    def cleaned(self, texts: tf.Tensor, inputs: Mapping[str, Any]) -> tf.Tensor:
        return self.cleaning(texts, inputs[self.written_in.input] if self.written_in.input else self.written_in.code)

    def worded(self, texts: tf.Tensor, inputs: Mapping[str, Any]) -> tf.Tensor:
        return self.wording.around(self.casing.with_options(texts) if self.casing else texts, inputs)

    def language_ids(self, inputs: Mapping[str, Any]) -> tf.Tensor | None:
        """[batch, 1], if it has a token for a language. A code that is not known gives padding."""
        if not self.languages:
            return None
        codes, ids = zip(*self.languages, strict=True)
        places = tf.reshape(fixed_lookup(codes).ids(inputs[self.language_input]), [-1, 1])
        return tf.gather(tf.constant([self.tokenizer.pad_id, *ids], tf.int64), places + 1)

    def tokens(self, texts: tf.Tensor, inputs: Mapping[str, Any]) -> tf.RaggedTensor:
        """Its ids or, while the vocabulary has yet to be counted, its words or characters."""
        return (self.tokenizer.pieces if self.tokenizer.counted else self.tokenizer.ids)(self.worded(texts, inputs))


@dataclasses.dataclass(frozen=True, kw_only=True)
class SequenceStep:
    """All the sides of an example, since they may share a vocabulary and are dropped together.

    Attributes:
        masks: Store masks and the decoder input, as translation does, and not just a length.
        is_one_sequence: Whether the sides are joined for a decoder-only model, which takes no decoder input.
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
    is_one_sequence: bool = False

    def inputs(self) -> dict[str, GraphInput]:
        inputs = {side.column: text_input(*self._outputs(side)) for side in self.sides}
        codes = [(side, side.written_in.input, side.written_in.choices) for side in self.sides]
        codes += [(side, side.language_input, tuple(code for code, _ in side.languages)) for side in self.sides]
        codes += [(side, *named) for side in self.sides for named in side.wording.inputs.items()]
        return inputs | {
            name: text_input() | {"needed_by": side.column, "choices": list(choices)}
            for side, name, choices in codes
            if choices
        }

    def analysed(self) -> list[str]:
        names = [name for side in self.sides for name in (side.column, side.written_in.input) if name]
        return names if any(side.tokenizer.counted for side in self.sides) else []

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        tokens = {side: side.tokens(side.cleaned(inputs[side.column], inputs), inputs) for side in self.sides}
        counted = [side for side in self.sides if side.tokenizer.counted]
        sizes = {side: side.tokenizer.size for side in self.sides}
        kept = {side: tokens[side].values for side in counted}
        if counted and not self.count_overlong:
            fits = [tokens[side].row_lengths() + side.specials <= self.max_length for side in self.sides]
            kept = {side: _values_of(tokens[side], tf.reduce_all(fits, axis=0)) for side in counted}
        for sharers in [counted] if self.shared_vocab and counted else [[side] for side in counted]:
            name = SHARED if self.shared_vocab else sharers[0].name
            rule = VocabularyRule(name, sharers[0].tokenizer.first_tokens, self.vocab_size, self.min_count)
            lookup = analyzers.vocabulary(tf.concat([kept[side] for side in sharers], 0), rule)
            for side in sharers:
                tokens[side], sizes[side] = side.tokenizer.look_up(tokens[side], lookup), lookup.size
        encoded = (self.encode(side, tokens[side], sizes[side], side.language_ids(inputs)) for side in self.sides)
        return {name: value for outputs in encoded for name, value in outputs}

    def _outputs(self, side: Side) -> list[str]:
        names = [f"{side.name}_ids", f"{side.name}_mask" if self.masks else f"{side.name}_length"]
        if side.name == "target":
            names += ["decoder_input_ids"] * (self.masks and not self.is_one_sequence) + [
                "target_one_hot"
            ] * self.store_one_hot
        return names

    def encode(
        self, side: Side, tokens: tf.RaggedTensor, depth: int, language: tf.Tensor | None = None
    ) -> list[tuple[str, tf.Tensor]]:
        """With a length of 4:  [7, 8] -> ids [7, 8, 3, 0], mask [1, 1, 1, 0];  [7, 8, 9, 6] -> ids [7, 8, 9, 3]."""
        tokenizer, room = side.tokenizer, self.max_length - side.specials
        ids = tokens.to_tensor(tokenizer.pad_id, shape=[None, room])
        lengths = tf.minimum(tokens.row_lengths(), room) + side.specials
        for number in reversed(side.before):
            ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=number)
        places = tf.range(self.max_length, dtype=tf.int64)
        if side.after:
            ids = tf.pad(ids, [[0, 0], [0, len(side.after)]], constant_values=tokenizer.pad_id)
        for from_end, number in enumerate(reversed(side.after), 1):
            ids = tf.where(places == lengths[:, None] - from_end, tf.constant(number, tf.int64), ids)
        ids = tf.ensure_shape(ids, [None, self.max_length])
        mask = tf.cast(places < lengths[:, None], tf.int64)
        values = [ids, mask if self.masks else lengths]
        if "decoder_input_ids" in self._outputs(side):
            assert tokenizer.start_id is not None
            values.append(shift_right(ids, mask, tokenizer.start_id, tokenizer.pad_id))
        if language is not None:
            values = [
                value if value is values[1] else tf.where(value == OWN_LANGUAGE, language, value) for value in values
            ]
        if side.name == "target" and self.store_one_hot:
            values.append(tf.one_hot(values[0], depth))
        return list(zip(self._outputs(side), values, strict=True))


@traced_once(tf.RaggedTensorSpec([None, None], tf.string), tf.TensorSpec([None], tf.bool))
def _values_of(tokens: tf.RaggedTensor, rows: tf.Tensor) -> tf.Tensor:
    """The tokens of the chosen rows. Copying strings is slow, and most batches lose no row."""
    return tf.cond(
        tf.reduce_all(rows),
        lambda: tokens.values,
        lambda: tf.boolean_mask(tokens.values, tf.gather(rows, tokens.value_rowids())),
    )
