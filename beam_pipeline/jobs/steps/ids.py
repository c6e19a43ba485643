"""Making the ids of clips unique."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.files import storage
from beam_pipeline.jobs.steps.base import ComparingStep, Corpus
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import Row, Rows, with_columns


class MakeIdsUnique(ComparingStep):
    """An id that two inputs share gains each one's tag. One that an input repeats gains its file and line."""

    writes = ("id",)
    rows_at_once = 5000

    def __init__(self, tags: Sequence[str]) -> None:
        self._tags = tags

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return hashes(rows["id"])

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        if pc.count_distinct(rows["id"]).as_py() == len(rows):
            return rows
        listed: list[Row] = rows.select(["id", "input", "location"]).to_pylist()
        inputs: dict[str, set[int]] = {}
        for row in listed:
            inputs.setdefault(row["id"], set()).add(row["input"])
        ids: dict[str, int] = {}
        for row in listed:
            name = f"{self._tags[row['input']]}/{row['id']}" if len(inputs[row["id"]]) > 1 else row["id"]
            if name in ids:
                name = f"{storage.name_of(row['location'])}/{name}"
            if name in ids:  # Many folders may each have a metadata.csv whose second line is 0.wav.
                ids[name] += 1
                name = f"{ids[name]}/{name}"
            ids[name] = 1
        return with_columns(rows, id=list(ids))
