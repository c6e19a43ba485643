"""The settings of jobs that read audio."""

import dataclasses

from beam_pipeline.settings.findings import FindingSettings
from beam_pipeline.settings.options import COLUMN, DATA, GRAPH, READING, STORAGE, option
from beam_pipeline.settings.tables import TableSettings
from tpuprep import frontends

STORES = ("features", "compact", "waveform")
NORMALISATIONS = ("none", "utterance", "corpus")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoundSettings(FindingSettings, TableSettings):
    audio_root: str | None = option(
        None, DATA, "Where a manifest's files are, if not where it says", metavar="DIR", path=True
    )
    speaker_column: str | None = option(None, DATA, f"A table's speakers: {COLUMN}, or none", metavar="COLUMN")
    channel: int | None = option(None, STORAGE, "Take this channel, from 1; by default the average of all", least=1)
    track: int | None = option(
        None,
        STORAGE,
        "Take this audio track, from 1; by default that of the subtitles' language, or the default",
        least=1,
    )
    store: str = option(
        "features",
        STORAGE,
        "compact keeps only the real frames, in 16 bits. "
        "waveform keeps 16-bit samples, from which the loader makes the features, after any augmentation",
        choices=STORES,
        fixed=True,
    )
    report_audio: bool = option(True, STORAGE, "Put a few of the clips into report.html, to be played")
    features: str | None = option(None, GRAPH, "The front end; stft for keywords, else logmel", choices=frontends.NAMES)
    sample_rate: int = option(
        16_000, GRAPH, "Audio is resampled to this, or to a vocoder's own rate", least=1000, most=192_000
    )
    max_seconds: float | None = option(
        None,
        GRAPH,
        "The padded length: 1 for keywords, 30 for whisper, else the longest clip up to 40",
        least=0.001,
        most=3600,
    )
    min_seconds: float | None = option(
        None, DATA, "Reject a training example with a shorter clip", least=0, most=3600, filters=True
    )
    normalize: str = option("none", GRAPH, "Give each bin mean 0 and variance 1", choices=NORMALISATIONS)
    frame_length: int | None = option(None, GRAPH, "Samples in a frame", least=2, most=65_536)
    frame_step: int | None = option(None, GRAPH, "Samples from one frame to the next", least=1)
    fft_length: int | None = option(None, GRAPH, "Points in the FFT", least=2, most=65_536)
    mel_bands: int | None = option(None, GRAPH, "Mel filters", least=1, most=1024)
    mfcc_count: int | None = option(None, GRAPH, "Cepstral coefficients", least=1)
    min_hz: float | None = option(None, GRAPH, "The lower edge of the mel filters", least=0)
    max_hz: float | None = option(None, GRAPH, "The upper edge of the mel filters", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClipSettings(SoundSettings):
    audio_column: str | None = option(None, READING, f"A table's audio paths: {COLUMN}", metavar="COLUMN")
    start_column: str | None = option(
        None, DATA, f"Where each segment starts: {COLUMN}; none reads each file whole", metavar="COLUMN"
    )
    end_column: str | None = option(None, DATA, f"Where it ends: {COLUMN}, or none", metavar="COLUMN")
    duration_column: str | None = option(None, DATA, f"How long it lasts: {COLUMN}, or none", metavar="COLUMN")
    channel_column: str | None = option(None, DATA, f"Each row's channel: {COLUMN}, or none", metavar="COLUMN")
    first_channel: int | None = option(
        None,
        DATA,
        "The number that it gives a file's first channel, where its values do not show that",
        least=0,
        most=1,
    )
    time_unit: str | None = option(
        None,
        DATA,
        "Of those three; by default what their names say, else seconds",
        choices=("seconds", "ms", "samples"),
    )
