"""Audio with transcripts."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.hashing import string_tensor
from beam_pipeline.jobs.audio import AudioJob, Track
from beam_pipeline.jobs.base import Batch
from beam_pipeline.jobs.text import TextJob
from beam_pipeline.readers.audio_table import AudioTable
from beam_pipeline.readers.common_voice import CommonVoice
from beam_pipeline.readers.deepspeech import DeepSpeech
from beam_pipeline.readers.huggingface import HuggingFace
from beam_pipeline.readers.kaldi import Kaldi
from beam_pipeline.readers.librispeech import LibriSpeech
from beam_pipeline.readers.ljspeech import LjSpeech
from beam_pipeline.readers.nemo import Nemo
from beam_pipeline.reuse import Earlier
from beam_pipeline.rows import Rows, Tally, alive, kept, numbers, reject, under, with_columns
from beam_pipeline.settings import AsrSettings
from beam_pipeline.tables.base import TEXT
from transforms.recipe import Part


class AsrJob(AudioJob, TextJob):
    readers = (CommonVoice, LjSpeech, HuggingFace, LibriSpeech, Kaldi, Nemo, DeepSpeech, AudioTable)
    leak_kinds = ("speakers", "transcripts")

    def __init__(self, settings: AsrSettings, earlier: Earlier | None) -> None:
        values = dataclasses.asdict(settings) | {"features": settings.features or "logmel"}
        super().__init__(settings, earlier, [Track.create("", values, None)])
        self.sides, self.max_length, self.ends = {"target": "transcript"}, settings.max_length, not settings.ctc
        self.set_up_text("char")
        if self.chose("max_length"):
            self.filters.add("transcript_too_long")

    def columns(self) -> dict[str, pa.DataType]:
        return super().columns() | {"transcript": TEXT, "length": pa.int32(), "tokens": pa.int32()}

    def admit(self, rows: Rows) -> Rows:
        return self.reject_empty(rows)

    def measure(self, rows: Rows) -> Rows:
        (side,) = self.text_sides()
        tokens, repeats = self.token_counts(rows, side, alive(rows))
        rows = with_columns(rows, tokens=tokens, length=self.tracks[0].part.frontend.frames(numbers(rows, "samples")))
        rows = reject(rows, tokens == side.specials, "empty_text", "the transcript has no tokens")
        if self.max_length:
            rows = self.refuse_long(rows, tokens, self.max_length, "transcript_too_long", "tokens", "--max-length")
        return self._reject_unalignable(rows, tokens + repeats)

    def survey(self, rows: Rows) -> Tally:
        return super().survey(rows) + Tally([("longest", "tokens", int(numbers(rows, "tokens").max()))])

    def overlaps(self, rows: Rows) -> dict[str, pa.ChunkedArray | tf.Tensor]:
        transcripts = self.tokenizers["target"].normalised(string_tensor(rows["transcript"]))
        return super().overlaps(rows) | {"transcripts": transcripts}

    def resolve(self, survey: Tally) -> dict[str, Any]:
        self.max_length = self.max_length or max(under(survey, "longest", "tokens"))
        return super().resolve(survey) | self.resolve_text(survey, self.tracks[0].part.frames)

    def parts(self) -> list[Part]:
        return [*super().parts(), self.sequence_part(masks=False, count_overlong=True)]

    def bucketed_features(self) -> list[str]:
        return ["spectrogram"]

    def for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        return self.clips_for_analysis(rows) | self.texts_for_analysis(rows)

    def for_graph(self, rows: Rows) -> Batch:
        rows, tensors = self.clips_for_graph(rows)
        return Batch(rows, tensors | {"transcript": string_tensor(kept(rows)["transcript"])})

    def review(self, batch: Batch) -> tuple[Rows, Tally]:
        # Checked again on the ids, since two different tokens repeat once both are <unk>.
        ids, lengths = batch.tensors["target_ids"], batch.tensors["target_length"]
        repeats = ((ids[:, 1:] == ids[:, :-1]) & (np.arange(1, ids.shape[1]) < lengths[:, None])).sum(1)
        rows = self._reject_unalignable(batch.rows, lengths + repeats)
        keep = alive(rows)
        return rows, self.clip_tally(batch, keep) + self.token_tally(batch, self.text_sides()[0], lengths, keep)

    def _reject_unalignable(self, rows: Rows, steps: np.ndarray) -> Rows:
        """CTC needs a frame for each label, and a blank between two that are the same."""
        if not self.settings.ctc:
            return rows
        frames = numbers(rows, "length") // self.settings.subsampling

        def detail(row: int) -> str:
            return (
                f"CTC cannot align it: its labels and repeats need {steps[row]} frames, and the clip "
                f"has {frames[row]}. "
                "For an attention model, pass --no-ctc"
            )

        return reject(rows, (steps > frames) & self.filterable(rows), "ctc_unalignable", detail)
