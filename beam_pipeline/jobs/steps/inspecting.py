"""The steps that look for findings. Clips are otherwise judged as they are written, when they are decoded anyway."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.findings.base import Inspection
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep, Step, TallyingStep
from beam_pipeline.rows.counts import Norms
from beam_pipeline.rows.findings import FOUND
from beam_pipeline.rows.table import TEXT, Rows, present


class InspectRows(TallyingStep):
    """By the inspectors that need no decoded audio."""

    adds = {FOUND: TEXT}
    compares_held = True
    with_audio = False

    def __init__(self, inspection: Inspection) -> None:
        self._inspection, self._tally = inspection, f"norms of {type(self).__name__}"
        self.reads, self.filters = inspection.reads(self.with_audio), inspection.dropped

    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        return {self._tally: self._inspection.tally(rows, self.with_audio)}

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        return self._inspection.judge(rows, corpus.tallies.get(self._tally, Norms()), self.with_audio)


class MeasureSound(Step):
    """Decodes every clip that no catalog has measured, and keeps only what `fields/sound.py` measures of it."""

    def __init__(self, *clips: ClipField) -> None:
        self._clips = clips
        self.reads = [column for clip in clips for column in clip.columns]
        self.writes = [
            column for clip in clips for column in (clip.reader.digest_column, *sound.columns(clip.options.prefix))
        ]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for clip in self._clips:
            rows = clip.reader.measured(
                rows, ~present(rows, sound.column(clip.options.prefix, "hash")), clip.step.samples
            )
        return rows


class InspectSound(InspectRows, GroupedStep):
    """By the other inspectors. Rows meet if their `clip` has the same samples."""

    with_audio = True

    def __init__(self, inspection: Inspection, clip: ClipField) -> None:
        super().__init__(inspection)
        self._clip = clip

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return self._clip.sound_keys(rows)


def early_sound_inspection(inspection: Inspection, *clips: ClipField) -> list[Step]:
    """It decodes every clip once more, so it is only for a run that drops such findings before anything is learned."""
    return [MeasureSound(*clips), InspectSound(inspection, clips[0])] if inspection.drops_by_audio else []
