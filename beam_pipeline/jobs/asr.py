"""Audio with transcripts."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.base import Batch, Encoder
from beam_pipeline.jobs.fields.clip import Clip, ClipOptions
from beam_pipeline.jobs.fields.clip_comparison import ClipComparison
from beam_pipeline.jobs.fields.lengths import LengthLimit, filterable
from beam_pipeline.jobs.fields.texts import Texts, TextsEncoder
from beam_pipeline.jobs.fields.tokenizer_setup import SideOptions, TextOptions, text_options
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.readers.audio.common_voice import CommonVoice
from beam_pipeline.readers.audio.deepspeech import DeepSpeech
from beam_pipeline.readers.audio.huggingface import HuggingFace
from beam_pipeline.readers.audio.kaldi import Kaldi
from beam_pipeline.readers.audio.librispeech import LibriSpeech
from beam_pipeline.readers.audio.ljspeech import LjSpeech
from beam_pipeline.readers.audio.nemo import Nemo
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.table import Rows, alive, numbers, reject, with_columns
from beam_pipeline.settings import AsrSettings

_TARGET_FEATURES = ("target_ids", "target_length", "target_text", "target_mask", "target_one_hot", "decoder_input_ids")


def assemble(settings: AsrSettings, setup: Setup) -> Assembly:
    clip = Clip(ClipOptions.of(settings, "logmel"), setup, sets_bucket=True)
    sides = {"target": SideOptions("transcript", settings.target_tokenizer, settings.target_vocab)}
    options = text_options(settings, setup, sides, "char", ends=not settings.ctc)
    transcript = Transcript(options, setup, clip, settings.subsampling if settings.ctc else None)
    normalised = functools.partial(transcript.normalised, side=transcript.sides[0])
    return Assembly(
        fields=[clip, transcript],
        comparison=ClipComparison(setup.tags, "audio", said="transcript", transcripts=normalised),
        features=("waveform", "spectrogram", "spectrogram_length", "transcript", *_TARGET_FEATURES),
        padding_advice="--buckets 8",
        file_digests=options.digests(),
    )


class Transcript(Texts):
    """`subsampling` is the model's, for the check that CTC can align the transcript; None leaves that check out."""

    def __init__(self, options: TextOptions, setup: Setup, clip: Clip, subsampling: int | None) -> None:
        super().__init__(options, setup)
        self._clip, self._subsampling = clip, subsampling
        self.columns["tokens"] = pa.int32()
        self.filters = {"transcript_too_long"} if setup.chose("max_length") else set()

    def measure(self, rows: Rows) -> Rows:
        (side,) = self.sides
        tokens, repeats = self.token_counts(rows, side, alive(rows))
        rows = reject(
            with_columns(rows, tokens=tokens), tokens == side.specials, "empty_text", "the transcript has no tokens"
        )
        if limit := self.options.max_length:
            option = None if self.reused else "--max-length"
            rows = LengthLimit(limit, "tokens", option, "transcript_too_long", self.filter_eval).apply(rows, tokens)
        return self.reject_unalignable(rows, tokens + repeats)

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        super().count(rows, counts)
        counts.longest["tokens"] = int(numbers(rows, "tokens").max())

    def fit(self, counts: IndexCounts) -> Encoder:
        step = self.sequence_step(
            self.options.max_length or int(counts.longest["tokens"]), masks=False, count_overlong=True
        )
        return _TranscriptEncoder(**self.encoder_arguments(counts, step, self._clip.fitted_step(counts).frames))

    def reject_unalignable(self, rows: Rows, steps: np.ndarray) -> Rows:
        """CTC needs a frame for each label, and a blank between two that are the same."""
        if not self._subsampling:
            return rows
        frames = numbers(rows, "length") // self._subsampling
        advice = "" if self.reused else ". For an attention model, pass --no-ctc"

        def detail(row: int) -> str:
            return (
                f"CTC cannot align it: its labels and repeats need {steps[row]} frames, "
                f"and the clip has {frames[row]}{advice}"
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


_READERS = (CommonVoice, LjSpeech, HuggingFace, LibriSpeech, Kaldi, Nemo, DeepSpeech, AudioTable)
KIND = JobKind(_READERS, ("audio", "transcript"), assemble)
