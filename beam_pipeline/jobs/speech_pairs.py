"""Source and target audio."""

import dataclasses

import pyarrow as pa

from beam_pipeline.jobs.audio import PARAMETERS, AudioJob, Track
from beam_pipeline.jobs.base import Batch
from beam_pipeline.readers.audio_pairs import AudioPairs
from beam_pipeline.readers.audio_table import AudioTable
from beam_pipeline.reuse import Earlier
from beam_pipeline.rows import Rows, Tally, alive
from beam_pipeline.settings import SpeechPairsSettings


class SpeechPairsJob(AudioJob):
    readers = (AudioPairs, AudioTable)

    def __init__(self, settings: SpeechPairsSettings, earlier: Earlier | None) -> None:
        source = dataclasses.asdict(settings) | {"features": settings.features or "logmel"}
        target = {name.removeprefix("target_"): value for name, value in source.items() if name.startswith("target_")}
        # The target follows the source, but for the parameters of a front end that is not its own.
        followed = ["features", "sample_rate", "max_seconds", "normalize"]
        if settings.target_features in (None, source["features"]):
            followed += PARAMETERS
        target |= {name: source[name] for name in followed if target[name] is None}
        super().__init__(
            settings, earlier, [Track.create("source_", source, None), Track.create("target_", target, None)]
        )

    def for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        return self.clips_for_analysis(rows)

    def for_graph(self, rows: Rows) -> Batch:
        return self.clips_for_graph(rows)

    def review(self, batch: Batch) -> tuple[Rows, Tally]:
        return batch.rows, self.clip_tally(batch, alive(batch.rows))
