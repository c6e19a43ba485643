"""The transcript of a clip, and any translation of it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.jobs.base import Batch, Encoder
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.fields.lengths import filterable
from beam_pipeline.jobs.fields.texts import Texts, TextsEncoder
from beam_pipeline.jobs.fields.tokenizer_setup import TextOptions
from beam_pipeline.jobs.fields.translations import ORIGINAL, Translations
from beam_pipeline.jobs.pretrained.whisper import Whisper
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.rows.content import FOLLOWS
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.table import MEMBER_DETAILS, MEMBERS, TEXT, Rows, numbers, reject
from tpuprep.errors import TpuprepError
from transforms.sequences import SequenceStep, Side
from transforms.tokenizers import count_tokens
from transforms.whisper_labels import LANGUAGE, PREVIOUS, TIMES, WhisperStep


class Transcript(Texts):
    """`convolutions` has the width and the stride of each layer by which the model shortens time.

    They are for the check that CTC can align the transcript; with none, that check is left out.
    """

    def __init__(
        self,
        options: TextOptions,
        setup: Setup,
        clip: ClipField,
        translations: Translations | None,
        convolutions: Sequence[tuple[int, int]] = (),
    ) -> None:
        super().__init__(options, setup)
        self.clip, self.translations, self._convolutions = clip, translations, convolutions
        self.most_tokens = options.max_length or options.model_limit
        self._advice = "" if setup.fixed_by("ctc") else ". For an attention model, pass --no-ctc"
        self.columns |= {"tokens": pa.int32(), **(translations.columns if translations else {})}
        self.identity_columns = [*self.text_columns, *[ORIGINAL] * (ORIGINAL in self.columns)]

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        super().count(rows, counts)
        counts.longest["tokens"] = int(numbers(rows, "tokens").max())

    def fitted_step(self, counts: IndexCounts) -> SequenceStep:
        length = self.options.max_length or max(int(counts.longest["tokens"]), 1)
        return self.sequence_step(length, masks=False, count_overlong=True)

    def fit(self, counts: IndexCounts) -> Encoder:
        arguments = self.encoder_arguments(counts, self.fitted_step(counts), self.clip.fitted_step(counts).frames)
        if self.translations:
            arguments["settings"]["translation_column"] = self.translations.name
            arguments["stored_texts"] |= {ORIGINAL: ORIGINAL} if self.translations.replaces else {}
        return _TranscriptEncoder(**arguments)

    def reject_unalignable(self, rows: Rows, steps: np.ndarray) -> Rows:
        """CTC needs a frame for each label, and a blank between two that are the same."""
        if not self._convolutions:
            return rows
        frames = numbers(rows, "length")
        for width, stride in self._convolutions:
            frames = np.maximum((frames - width) // stride + 1, 0)

        def detail(row: int) -> str:
            return (
                f"CTC cannot align it: its labels and repeats need {steps[row]} frames, "
                f"and the clip has {frames[row]}{self._advice}"
            )

        return reject(rows, (steps > frames) & filterable(rows, self.filter_eval), "ctc_unalignable", detail)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TranscriptEncoder(TextsEncoder):
    field: Transcript

    def review(self, batch: Batch) -> Rows:
        """Alignment is checked again on the ids, since two different tokens repeat once both are <unk>."""
        ids, lengths = batch.tensors["target_ids"], batch.tensors["target_length"]
        repeats = ((ids[:, 1:] == ids[:, :-1]) & (np.arange(1, ids.shape[1]) < lengths[:, None])).sum(1)
        return self.field.reject_unalignable(batch.rows, lengths + repeats)


class WhisperTranscript(Transcript):
    """Its language may differ from row to row."""

    def __init__(self, options: TextOptions, setup: Setup, clip: ClipField, translations: Translations | None) -> None:
        super().__init__(options, setup, clip, translations)
        assert isinstance(setup.model, Whisper)
        self.model = setup.model
        self.columns |= {LANGUAGE: TEXT} if options.has_languages else {}

    def fitted_step(self, counts: IndexCounts) -> WhisperStep:
        plain: dict[str, Any] = vars(super().fitted_step(counts))
        return WhisperStep(**plain, languages=tuple(self.model.languages.items()) if self.options.has_languages else ())


class TimedTranscript(WhisperTranscript):
    """`--timestamps`: a line for each segment of a window, and their times."""

    def __init__(self, options: TextOptions, setup: Setup, clip: ClipField, translations: Translations | None) -> None:
        super().__init__(options, setup, clip, translations)
        self.columns |= {**dict.fromkeys((TIMES, PREVIOUS, MEMBERS, "window_text"), TEXT), "gap": pa.float64()}
        self.columns |= {MEMBER_DETAILS: TEXT, FOLLOWS: pa.uint64()}
        self.made_from.append(TIMES)
        self.record_columns = ["transcript", TIMES, *[ORIGINAL] * (ORIGINAL in self.columns)]

    def token_counts(self, rows: Rows, side: Side, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        some, (lengths, repeats) = rows.filter(chosen), np.zeros((2, len(rows)), np.int64)
        lines = tf.strings.split(self.texts(some, side), "\n")
        segments = np.array([len(times.split()) // 2 for times in some[TIMES].to_pylist()], np.int64)
        for row in np.flatnonzero(lines.row_lengths().numpy() != np.maximum(segments, 1)).tolist():
            raise TpuprepError(
                f"{some['location'][row]}: --input-fn has changed the line breaks that part the segments of a window. "
                "Let it leave them as they are, or clean the text with --row-fn."
            )
        tokens = tf.reduce_sum(lines.with_values(count_tokens(lines.values, side.tokenizer)[0]), 1).numpy()
        # A window without times has the token that says so.
        lengths[chosen] = tokens + np.where(segments, 2 * segments * (tokens > 0), 1) + side.specials
        return lengths, repeats

    def fitted_step(self, counts: IndexCounts) -> WhisperStep:
        info = self.model.info  # As in Whisper's own decoding, a prompt and its first token take up to half the room.
        return dataclasses.replace(
            super().fitted_step(counts),
            no_timestamps_id=info["no_timestamps_id"],
            prompt_length=info["most_tokens"] // 2 - 1,
        )

    def fit(self, counts: IndexCounts) -> Encoder:
        encoder = super().fit(counts)
        return dataclasses.replace(encoder, stored_texts={**encoder.stored_texts, "target_text": "window_text"})
