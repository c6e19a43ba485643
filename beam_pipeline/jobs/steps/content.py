"""Noting what each input holds, so that the catalog can know it again."""

from collections.abc import Sequence

import pyarrow as pa

from beam_pipeline.jobs.base import Field
from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows.content import STRETCH, WORDING
from beam_pipeline.rows.table import Rows


class NoteContent(Step):
    """Every job has it, before any step that joins, cuts, thins or compares rows. A change looks them up next."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._identity = Identity.of(fields)
        self.adds = dict.fromkeys((WORDING, *[STRETCH] * bool(self._identity.clips)), pa.uint64())
        self.reads = [*self._identity.wording, *(column for clip in self._identity.clips for column in clip.columns)]
        self.writes = [*self.adds, *(column for clip in self._identity.clips for column in clip.reader.taken_columns)]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        return self._identity.with_content(rows)
