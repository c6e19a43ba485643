"""`--holdout`: carving splits out of train."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.jobs.fields.texts import Texts
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows.content import CORPUS_SPLIT
from beam_pipeline.rows.hashing import hashes, shares
from beam_pipeline.rows.table import TEXT, Rows, equal, is_noise, present, with_cells
from beam_pipeline.settings import Settings
from tpuprep.manifest import TRAIN


class Holdout(Step):
    """Each row is drawn by its id."""

    writes = ("split", CORPUS_SPLIT)
    adds: Mapping[str, pa.DataType] = {CORPUS_SPLIT: TEXT}

    def __init__(self, settings: Settings) -> None:
        self._shares, self._seed = dict(sorted(settings.holdout.items())), settings.seed

    def drawn_by(self, rows: Rows) -> pa.ChunkedArray | tf.Tensor:
        """A text for each row. The rows with the same one go to the same split."""
        return rows["id"]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        if not self._shares:
            return rows
        draws = shares(hashes(self.drawn_by(rows), f"holdout {self._seed}"))
        places = np.searchsorted(np.cumsum([*self._shares.values()]), draws, side="right")
        carved = pa.array([*self._shares, TRAIN], TEXT).take(places)
        in_train = equal(rows, "split", TRAIN) & ~is_noise(rows)
        return with_cells(rows, in_train, split=carved, **{CORPUS_SPLIT: TRAIN})


class HoldoutBySpeaker(Holdout):
    """With `whole_recordings`, the segments of a recording stay together where no speaker is known."""

    # A reader gives a holdout key for rows that belong together and have no speaker.
    adds = {**Holdout.adds, "holdout_key": TEXT}

    def __init__(self, settings: Settings, whole_recordings: bool = False) -> None:
        super().__init__(settings)
        self._whole_recordings = whole_recordings
        self.reads = ("holdout_key", *("audio", "start") * whole_recordings)

    def drawn_by(self, rows: Rows) -> pa.ChunkedArray:
        keys = pc.coalesce(rows["holdout_key"], rows["id"])
        if self._whole_recordings:  # By the file's name, which stays the same when the corpus moves.
            names = pc.replace_substring_regex(rows["audio"], "^.*/", "")
            keys = pc.if_else(present(rows, "start"), pc.coalesce(names, keys), keys)
        return pc.coalesce(rows["speaker"], keys)


class HoldoutBySource(Holdout):
    """Pairs with the same source, once it is normalised, stay together."""

    def __init__(self, settings: Settings, pair: Texts) -> None:
        super().__init__(settings)
        self._pair, self.reads = pair, pair.made_from

    def drawn_by(self, rows: Rows) -> tf.Tensor:
        return self._pair.normalised(rows, self._pair.sides[0])
