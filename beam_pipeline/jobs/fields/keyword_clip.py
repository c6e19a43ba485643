"""A clip of a fixed length, as keywords has, and the background noise that goes with it."""

import dataclasses
import io
from collections.abc import Mapping, Sequence

import soundfile

from beam_pipeline.files import storage
from beam_pipeline.jobs.base import Encoder
from beam_pipeline.jobs.fields.clip import ClipEncoder, ClipField, ClipOptions
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.rows.counts import IndexCounts
from tpuprep import audio
from tpuprep.entry import Entry
from tpuprep.errors import TpuprepError
from tpuprep.features.noise import MOST_SAMPLES
from tpuprep.manifest import NOISE, TRAIN


class KeywordClip(ClipField):
    """With `has_noise`, background noise gives examples. `kept_noise` are the files that are kept for `Augment`."""

    def __init__(self, options: ClipOptions, setup: Setup, has_noise: bool, kept_noise: Sequence[Entry]) -> None:
        super().__init__(options, setup, default_seconds=1)
        self._has_noise, self._kept_noise = has_noise, [] if setup.change else kept_noise

    def fit(self, counts: IndexCounts) -> Encoder:
        # The end of each file of noise has gone to the evaluation splits, as their _silence_.
        share = counts.examples[TRAIN] / max(counts.examples.total(), 1) if self._has_noise else 1
        return _WithNoise(**vars(super().fit(counts)), noise=self._kept_noise, noise_share=share)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _WithNoise(ClipEncoder):
    noise: Sequence[Entry]
    noise_share: float

    def files(self) -> Mapping[str, bytes]:
        """Each is plain WAV at the dataset's rate, which the loader reads without any library."""
        files, rate, window = {}, self.reader.rate, self.step.samples
        for number, file in enumerate(self.noise):
            try:
                samples = audio.decode_bytes(storage.read(file.path), rate).samples
            except audio.BadAudio as error:
                raise TpuprepError(f"The noise in {file.path} cannot be used: {error}. Mend or remove it.") from None
            if self.noise_share < 1:
                samples = samples[: int(len(samples) // window * self.noise_share) * window]
            if len(samples := samples[: MOST_SAMPLES // len(self.noise)]):
                soundfile.write(content := io.BytesIO(), samples, rate, "PCM_16", format="WAV")
                files[f"{NOISE}/{number}.wav"] = content.getvalue()
        return files
