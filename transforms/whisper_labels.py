"""Whisper's labels where they differ from row to row: a language from a column, times, and the previous text."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tpuprep.manifest_types import GraphInput
from transforms.pretrained import joined
from transforms.recipe import Analyzers, Tensors, fixed_lookup, text_input
from transforms.sequences import OWN_LANGUAGE, SequenceStep

SECONDS_A_STEP = 0.02
LANGUAGE, TIMES, PREVIOUS = "language_code", "segment_times", "previous_text"


@dataclasses.dataclass(frozen=True, kw_only=True)
class WhisperStep(SequenceStep):
    """With timestamps, a transcript has a line for each segment, and TIMES has their starts and ends: "0 2.4 2.6 5".

    Attributes:
        languages: The id of each code, if the language is an input.
        no_timestamps_id: If there are timestamps. Their ids follow it.
        prompt_length: The most tokens that are stored of the previous text, which are its last.
    """

    languages: tuple[tuple[str, int], ...] = ()
    no_timestamps_id: int | None = None
    prompt_length: int = 0

    def inputs(self) -> dict[str, GraphInput]:
        inputs = super().inputs()
        if self.languages:
            inputs[LANGUAGE] = text_input() | {"choices": [code for code, _ in self.languages]}
        if self.no_timestamps_id is not None:
            inputs |= {TIMES: text_input(), PREVIOUS: text_input("prompt_ids", "prompt_length")}
        return inputs

    def apply(self, inputs: Mapping[str, Any], analyzers: Analyzers) -> Tensors:
        (side,) = self.sides
        texts, outputs = side.cleaned(inputs[side.column], inputs), {}
        opening = tf.tile(tf.constant([side.before], tf.int64, [1, len(side.before)]), [tf.size(texts), 1])
        if self.languages:  # One that is not known stays -1.
            codes, ids = zip(*self.languages, strict=True)
            language_ids = tf.gather(
                tf.constant([OWN_LANGUAGE, *ids], tf.int64), fixed_lookup(codes).ids(inputs[LANGUAGE]) + 1
            )
            opening = tf.where(opening == OWN_LANGUAGE, language_ids[:, None], opening)
        if self.no_timestamps_id is None:
            tokens = side.tokenizer.ids(texts)
        else:
            tokens = self._with_times(texts, inputs[TIMES], self.no_timestamps_id)
            prompt = side.tokenizer.ids(side.cleaned(inputs[PREVIOUS], inputs))[:, -self.prompt_length :]
            outputs["prompt_ids"] = prompt.to_tensor(side.tokenizer.pad_id, shape=[None, self.prompt_length])
            outputs["prompt_length"] = prompt.row_lengths()
        bare = dataclasses.replace(side, before=())
        return dict(self.encode(bare, tf.concat([opening, tokens], 1), side.tokenizer.size)) | outputs

    def _with_times(self, texts: tf.Tensor, times: tf.Tensor, no_timestamps_id: int) -> tf.RaggedTensor:
        """A text without times is one line, after the token that says so."""
        lines = tf.strings.split(tf.where(times == "", tf.strings.regex_replace(texts, "\n", " "), texts), "\n")
        is_timed = tf.cast(tf.gather(times != "", lines.value_rowids()), tf.int64)
        seconds = tf.strings.to_number(tf.strings.split(times).values, tf.float64)
        stamps = no_timestamps_id + 1 + tf.cast(tf.round(seconds / SECONDS_A_STEP), tf.int64)
        parts = [
            tf.RaggedTensor.from_row_lengths(
                tf.fill([tf.reduce_sum(1 - is_timed)], tf.constant(no_timestamps_id, tf.int64)), 1 - is_timed
            ),
            tf.RaggedTensor.from_row_lengths(stamps[0::2], is_timed),
            self.sides[0].tokenizer.ids(lines.values),
            tf.RaggedTensor.from_row_lengths(stamps[1::2], is_timed),
        ]
        return joined(lines, tf.concat(parts, 1))
