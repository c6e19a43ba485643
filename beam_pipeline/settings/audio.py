"""The settings of `tpuprep audio`."""

import dataclasses
from collections.abc import Sequence

from beam_pipeline.settings.options import STORAGE, option
from beam_pipeline.settings.sound import ClipSettings
from beam_pipeline.settings.tables import TABLES

_LAYOUTS = (
    "segments",
    "common-voice",
    "ljspeech",
    "huggingface",
    "librispeech",
    "datasets",
    "webdataset",
    "nemo",
    "folders",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AudioSettings(ClipSettings):
    """Clips with no label or text to spectrograms, for self-supervised training."""

    job = "audio"
    formats = (*_LAYOUTS, *TABLES)

    long_clips: str = option("window", STORAGE, "What to do with a longer clip", choices=("trim", "window", "reject"))
    buckets: int | None = option(None, STORAGE, "Store records at up to this many lengths", least=1, most=256)
    bucket_boundaries: Sequence[int] = option(
        (), STORAGE, "Those lengths in frames, chosen by you", metavar="A,B", least=1
    )

    def check(self) -> None:
        super().check()
        self._check_buckets()
