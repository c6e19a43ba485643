"""Source and target audio."""

from beam_pipeline.jobs.fields.clip import ClipField, ClipOptions, implied_rate
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.findings.clips import ClipInspector, SameAudio
from beam_pipeline.jobs.leaks import ClipLeaks
from beam_pipeline.jobs.setup import Assembly, JobKind, Setup
from beam_pipeline.jobs.steps.clips import CheckChannel, LocateClips, ProbeClips
from beam_pipeline.jobs.steps.content import NoteContent
from beam_pipeline.jobs.steps.holdout import HoldoutBySpeaker
from beam_pipeline.jobs.steps.ids import MakeIdsUnique
from beam_pipeline.jobs.steps.inspecting import InspectRows, early_sound_inspection
from beam_pipeline.jobs.steps.values import CheckKept
from beam_pipeline.readers.audio.cvss import Cvss
from beam_pipeline.readers.audio.folder_pairs import FolderPairs
from beam_pipeline.readers.audio.hub_dataset import HubDataset
from beam_pipeline.readers.audio.table import AudioTable
from beam_pipeline.readers.audio.webdataset import WebDataset
from beam_pipeline.settings import SpeechPairsSettings
from tpuprep.frontends import PARAMETERS, VOCODER_RATES


def assemble(settings: SpeechPairsSettings, setup: Setup) -> Assembly:
    source = ClipOptions.of(settings, "logmel", "source_")
    names = [f"{side}_{name}" for side in ("source", "target") for name in ("waveform", "spectrogram", "length")]
    clips = [ClipField(source, setup), ClipField(_target_options(settings, source), setup)]
    # Synthesised targets often repeat, so only the sources are compared.
    inspection = Inspection(settings, [*map(ClipInspector, clips), SameAudio(clips[0])])
    return Assembly(
        fields=clips,
        steps=[
            HoldoutBySpeaker(settings),
            CheckChannel(*clips),
            CheckKept(setup.kept),
            InspectRows(inspection),
            NoteContent(clips),
            MakeIdsUnique(setup.tags),
            LocateClips(*clips),
            ProbeClips(*clips),
            *early_sound_inspection(inspection, *clips),
        ],
        leak_check=ClipLeaks("source_audio"),
        inspection=inspection,
        features=(*names, "decoder_input_spectrogram", "stop"),
        padding_advice="" if setup.earlier else "a smaller --max-seconds",
    )


def _target_options(settings: SpeechPairsSettings, source: ClipOptions) -> ClipOptions:
    """The target follows the source, but for the parameters of a front end that is not its own."""
    features = settings.target_features or source.features
    of_target = {name: getattr(settings, f"target_{name}") for name in PARAMETERS}
    followed = source.parameters if features == source.features else {}
    rate = source.sample_rate if features == source.features else VOCODER_RATES.get(features, source.sample_rate)
    return ClipOptions(
        prefix="target_",
        features=features,
        sample_rate=settings.target_sample_rate or rate,
        max_seconds=settings.target_max_seconds or source.max_seconds,
        normalize=settings.target_normalize or source.normalize,
        channel=settings.target_channel or source.channel,
        parameters={name: followed.get(name) if value is None else value for name, value in of_target.items()},
        min_seconds=source.min_seconds,
        track=source.track,
    )


KIND = JobKind(
    (Cvss, FolderPairs, HubDataset, WebDataset, AudioTable), ("source_audio", "target_audio"), assemble, implied_rate
)
