"""Parallel text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.hashing import string_tensor
from beam_pipeline.jobs.base import Batch
from beam_pipeline.jobs.text import TextJob
from beam_pipeline.readers.base import Reader
from beam_pipeline.readers.line_pairs import LinePairs
from beam_pipeline.readers.text_table import TextTable
from beam_pipeline.reuse import Earlier
from beam_pipeline.rows import Rows, Tally, alive, codes, equal, flags, reject, with_columns
from beam_pipeline.settings import TranslationSettings
from beam_pipeline.tables.base import TEXT
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN
from transforms.recipe import Part
from transforms.text import WHITESPACE

DEFAULT_MAX_LENGTH = 128
_NORMALISED_AT_ONCE = 20_000


class TranslationJob(TextJob):
    readers = (LinePairs, TextTable)
    leak_kinds = ("pairs",)
    max_length: int

    def __init__(self, settings: TranslationSettings, earlier: Earlier | None) -> None:
        super().__init__(settings, earlier)
        self.sides = {"source": "source", "target": "target"}
        self.max_length = settings.max_length or DEFAULT_MAX_LENGTH
        self.set_up_text("word")
        self.filters |= {"duplicate", "leak", "length_ratio"} | ({"too_long"} if self.chose("max_length") else set())

    def meet(self, readers: Sequence[Reader]) -> None:
        tables = [reader for reader in readers if isinstance(reader, TextTable)]
        paths = {direction: path for table in tables for path, direction in table.directions().items()}
        for (source, target), path in paths.items():
            if source != target and (target, source) in paths:
                raise TpuprepError(
                    f"{path} has its columns as {source}, {target} but {paths[target, source]} as {target}, {source}. "
                    "Fix the direction with --source-column and --target-column."
                )

    def columns(self) -> dict[str, pa.DataType]:
        own = {"source": TEXT, "target": TEXT, "length": pa.int32(), "needed": pa.float64(), "leak": pa.bool_()}
        return super().columns() | own

    def admit(self, rows: Rows) -> Rows:
        return self._reject_lopsided(self.reject_empty(rows))

    def holdout_keys(self, rows: Rows) -> tf.Tensor:
        return self._normalised(rows, "source")

    def group_keys(self, splits: Mapping[str, int]) -> Callable[[Rows], Any] | None:
        return self.holdout_keys if self.settings.dedupe or len(splits) > 1 else None

    def screen(self, rows: Rows, splits: Mapping[str, int], tags: Sequence[str]) -> Rows:
        sources = self._codes(rows, "source")
        if self.settings.dedupe:
            pairs = np.stack([codes(rows["split"]), sources, self._codes(rows, "target"), alive(rows)], axis=1)
            _, firsts, kinds = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
            first, ids = firsts[kinds], rows["id"]
            repeats = (first != np.arange(len(rows))) & self.filterable(rows)
            rows = reject(rows, repeats, "duplicate", lambda row: f"it repeats {ids[first[row]]}")
        train = equal(rows, "split", TRAIN)
        leaks = train & alive(rows) & np.isin(sources, sources[~train & alive(rows)])
        if self.settings.drop_leaks:
            return reject(rows, leaks, "leak", "its source is also in an evaluation split")
        return with_columns(rows, leak=leaks)

    def measure(self, rows: Rows) -> Rows:
        """Training pairs are tokenised only once, as they are written, unless buckets need their lengths first."""
        chosen = alive(rows) & (self.wants_buckets | ~self.filterable(rows))
        if not chosen.any():
            return rows
        needed = np.max([self.token_counts(rows, side, chosen)[0] for side in self.text_sides()], axis=0)
        rows = with_columns(rows, length=np.minimum(needed, self.max_length))
        return self._refuse_overlong(rows, needed)

    def survey(self, rows: Rows) -> Tally:
        return super().survey(rows) + Tally({("shared", "pairs"): int(flags(rows["leak"]).sum())})

    def resolve(self, survey: Tally) -> dict[str, Any]:
        return self.resolve_text(survey, self.max_length)

    def parts(self) -> list[Part]:
        return [self.sequence_part(masks=True, count_overlong=self.settings.truncate)]

    def bucketed_features(self) -> list[str]:
        return [name for info in self.parts()[0].inputs().values() for name in info["outputs"]]

    def for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        return self.texts_for_analysis(rows)

    def for_graph(self, rows: Rows) -> Batch:
        return Batch(rows, {column: string_tensor(rows[column]) for column in self.sides.values()})

    def review(self, batch: Batch) -> tuple[Rows, Tally]:
        rows, sides = batch.rows, self.text_sides()
        lengths = [batch.tensors[f"{side.name}_mask"].sum(1) for side in sides]
        needed = np.zeros(len(rows), np.int64)
        for side, length in zip(sides, lengths, strict=True):
            rows = reject(rows, length == side.specials, "empty_text", f"the {side.column} has no tokens")
            # The graph cuts to fit, so only a full row can have been longer.
            needed = np.maximum(needed, self.token_counts(rows, side, length == self.max_length)[0])
        rows = self._refuse_overlong(rows, needed)
        keep = alive(rows)
        tally = Tally({("truncated",): int((needed[keep] > self.max_length).sum())})
        for side, length in zip(sides, lengths, strict=True):
            tally += self.token_tally(batch, side, length, keep)
        return rows, tally

    def _refuse_overlong(self, rows: Rows, needed: np.ndarray) -> Rows:
        if self.settings.truncate:
            needed = np.where(self.filterable(rows), 0, needed)
        return self.refuse_long(rows, needed, self.max_length, "too_long", "tokens", "--max-length")

    def _reject_lopsided(self, rows: Rows) -> Rows:
        if not (most := self.settings.max_length_ratio):
            return rows
        sizes = [pc.utf8_length(pc.utf8_trim(rows[c], WHITESPACE)).fill_null(0).to_numpy() for c in self.sides.values()]
        lopsided = (np.max(sizes, axis=0) > most * np.min(sizes, axis=0)) & self.filterable(rows)
        return reject(
            rows, lopsided, "length_ratio", lambda n: f"the sides have {sizes[0][n]} and {sizes[1][n]} characters"
        )

    def _normalised(self, rows: Rows, side: str) -> tf.Tensor:
        starts = range(0, len(rows), _NORMALISED_AT_ONCE)
        texts = (string_tensor(rows[side].slice(start, _NORMALISED_AT_ONCE)) for start in starts)
        return tf.concat([self.tokenizers[side].normalised(some) for some in texts], 0)

    def _codes(self, rows: Rows, side: str) -> np.ndarray:
        return tf.unique(self._normalised(rows, side)).idx.numpy()
