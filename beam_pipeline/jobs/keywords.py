"""Labelled clips."""

from beam_pipeline.files import storage
from beam_pipeline.jobs.fields.clip import ClipOptions, implied_rate
from beam_pipeline.jobs.fields.keyword_clip import KeywordClip
from beam_pipeline.jobs.fields.label import Label
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.findings.clips import ClipInspector, SameAudio
from beam_pipeline.jobs.findings.labels import LabelInspector
from beam_pipeline.jobs.leaks import ClipLeaks
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.jobs.steps.clips import CheckChannel, FitClipsToLength, LocateClips
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.holdout import HoldoutBySpeaker
from beam_pipeline.jobs.steps.ids import MakeIdsUnique
from beam_pipeline.jobs.steps.inspecting import InspectRows, early_sound_inspection
from beam_pipeline.jobs.steps.labels import CheckLabel, CheckSeveralLabels, ThinUnknown
from beam_pipeline.jobs.steps.values import CheckKept
from beam_pipeline.readers.audio.hub_dataset import HubDataset
from beam_pipeline.readers.audio.huggingface import HuggingFace
from beam_pipeline.readers.audio.label_folders import LabelFolders
from beam_pipeline.readers.audio.sidecars import Audacity
from beam_pipeline.readers.audio.speech_commands import SpeechCommands
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.audio.webdataset import WebDataset
from beam_pipeline.settings import KeywordsSettings


def assemble(settings: KeywordsSettings, setup: Setup) -> Assembly:
    folders = [reader for reader in setup.readers if isinstance(reader, LabelFolders) and settings.store == "waveform"]
    noise = [file for reader in folders for file in reader.noise_files()]
    clip = KeywordClip(ClipOptions.of(settings, "stft"), setup, settings.silence, noise)
    label = Label(settings, setup)
    inspection = Inspection(settings, [ClipInspector(clip), SameAudio(clip, "label"), LabelInspector()])
    needs_lengths = settings.silence or settings.long_clips != "trim" or settings.min_seconds
    return Assembly(
        fields=[clip, label],
        steps=[
            HoldoutBySpeaker(settings),
            CheckChannel(clip),
            CheckSeveralLabels(label, label.separator) if label.separator else CheckLabel(label),
            CheckKept(setup.kept),
            InspectRows(inspection),
            NoteContent([clip, label]),
            ThinUnknown(settings.unknown_share, settings.seed, setup.filter_eval) if settings.unknown_share else None,
            MakeIdsUnique(setup.tags),
            LocateClips(clip),
            FitClipsToLength(clip, settings.long_clips) if needs_lengths else None,
            *early_sound_inspection(inspection, clip),
        ],
        leak_check=ClipLeaks("audio", said="label"),
        inspection=inspection,
        features=(
            "waveform",
            "spectrogram",
            "spectrogram_length",
            "label",
            "label_one_hot",
            *["label_text"] * bool(label.separator),
        ),
        padding_advice="" if setup.earlier else "a smaller --max-seconds",
        file_digests=[f"{storage.name_of(file.path)} {file.size}" for file in noise],
    )


KIND = JobKind(
    (SpeechCommands, HuggingFace, HubDataset, WebDataset, Audacity, LabelFolders, AudioTable),
    ("audio", "label"),
    assemble,
    implied_rate,
)
