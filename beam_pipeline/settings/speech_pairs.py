"""The settings of `tpuprep speech-pairs`."""

import dataclasses

from beam_pipeline.settings.options import GRAPH, STORAGE, option
from beam_pipeline.settings.sound import NORMALISATIONS, SoundSettings
from beam_pipeline.settings.tables import TABLES, PairSettings
from tpuprep import frontends


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpeechPairsSettings(PairSettings, SoundSettings):
    """Source and target audio to two spectrograms and the decoder input."""

    job = "speech-pairs"
    formats = ("folders", "cvss", "datasets", "webdataset", *TABLES)

    target_features: str | None = option(None, GRAPH, "The target's; by default the source's", choices=frontends.NAMES)
    target_channel: int | None = option(None, STORAGE, "The target's", least=1)
    target_sample_rate: int | None = option(None, GRAPH, "The target's", least=1000, most=192_000)
    target_max_seconds: float | None = option(None, GRAPH, "The target's", least=0.001, most=3600)
    target_normalize: str | None = option(None, GRAPH, "The target's", choices=NORMALISATIONS)
    target_frame_length: int | None = option(None, GRAPH, "The target's", least=2, most=65_536)
    target_frame_step: int | None = option(None, GRAPH, "The target's", least=1)
    target_fft_length: int | None = option(None, GRAPH, "The target's", least=2, most=65_536)
    target_mel_bands: int | None = option(None, GRAPH, "The target's", least=1, most=1024)
    target_mfcc_count: int | None = option(None, GRAPH, "The target's", least=1)
    target_min_hz: float | None = option(None, GRAPH, "The target's", least=0)
    target_max_hz: float | None = option(None, GRAPH, "The target's", least=1)
