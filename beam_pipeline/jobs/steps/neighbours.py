"""Bringing together the examples that `score` takes together."""

import numpy as np

from beam_pipeline.jobs.steps.base import Corpus, GroupedStep
from beam_pipeline.rows.content import combined
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import Rows, numbers

_LINES = 2000


class GatherNeighbours(GroupedStep):
    """Pairs meet those of the lines around them, and segments those of their recording."""

    needs_held = True
    rows_at_once = 20_000

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        if "audio" in rows.schema.names:
            return hashes(rows["audio"])
        return combined(numbers(rows, "input"), numbers(rows, "line") // _LINES)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        return rows
