"""Clips with no label or text."""

import dataclasses

import pyarrow as pa

from beam_pipeline.jobs.base import Encoder
from beam_pipeline.jobs.buckets import buckets_for
from beam_pipeline.jobs.fields.clip import ClipField, ClipOptions, implied_rate
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.findings.clips import ClipInspector, SameAudio
from beam_pipeline.jobs.leaks import ClipLeaks
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.jobs.steps.clips import CheckChannel, CutIntoWindows, LocateClips, MeasureFrames
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.holdout import HoldoutBySpeaker
from beam_pipeline.jobs.steps.ids import MakeIdsUnique
from beam_pipeline.jobs.steps.inspecting import InspectRows, early_sound_inspection
from beam_pipeline.jobs.steps.values import CheckKept
from beam_pipeline.readers.audio.clip_folder import ClipFolder
from beam_pipeline.readers.audio.common_voice import CommonVoice
from beam_pipeline.readers.audio.hub_dataset import HubDataset
from beam_pipeline.readers.audio.huggingface import HuggingFace
from beam_pipeline.readers.audio.librispeech import LibriSpeech
from beam_pipeline.readers.audio.ljspeech import LjSpeech
from beam_pipeline.readers.audio.nemo import Nemo
from beam_pipeline.readers.audio.segments import Segments
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.audio.webdataset import WebDataset
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.settings import AudioSettings


class _ClipAlone(ClipField):
    """With no text beside it, it chooses the buckets itself."""

    def __init__(self, settings: AudioSettings, setup: Setup) -> None:
        super().__init__(ClipOptions.of(settings, "logmel"), setup, sets_bucket=True)
        self.columns = {**self.columns, "length": pa.int32()}
        self._bucketing = settings.buckets, settings.bucket_boundaries

    def fit(self, counts: IndexCounts) -> Encoder:
        encoder, buckets = super().fit(counts), buckets_for(counts, *self._bucketing, self.fitted_step(counts).frames)
        settings = {**encoder.settings, "buckets": None, "bucket_boundaries": buckets}
        return dataclasses.replace(encoder, buckets=buckets, settings=settings)


def assemble(settings: AudioSettings, setup: Setup) -> Assembly:
    clip = _ClipAlone(settings, setup)
    inspection = Inspection(settings, [ClipInspector(clip), SameAudio(clip)])
    return Assembly(
        fields=[clip],
        steps=[
            HoldoutBySpeaker(settings),
            CheckChannel(clip),
            CheckKept(setup.kept),
            InspectRows(inspection),
            NoteContent([clip]),
            MakeIdsUnique(setup.tags),
            LocateClips(clip),
            CutIntoWindows(clip, settings.long_clips),
            *early_sound_inspection(inspection, clip),
            MeasureFrames(clip),
        ],
        leak_check=ClipLeaks("audio"),
        inspection=inspection,
        features=("waveform", "spectrogram", "spectrogram_length"),
        padding_advice="--buckets 8",
    )


_READERS = (
    Segments,
    CommonVoice,
    LjSpeech,
    HuggingFace,
    LibriSpeech,
    HubDataset,
    WebDataset,
    Nemo,
    ClipFolder,
    AudioTable,
)
KIND = JobKind(_READERS, ("audio",), assemble, implied_rate)
