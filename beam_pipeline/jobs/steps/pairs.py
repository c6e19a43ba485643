"""The steps of a pair of sentences."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.jobs.fields.lengths import filterable
from beam_pipeline.jobs.fields.sentence_pair import SentencePair
from beam_pipeline.jobs.steps.base import ComparingStep, Corpus, Step
from beam_pipeline.jobs.steps.training import trained_in
from beam_pipeline.rows.content import REPEATS, WORDING
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import Rows, alive, codes, equal, is_held, reject, with_cells, with_columns
from tpuprep.manifest import TRAIN
from transforms.text import WHITESPACE


class CheckLengthRatio(Step):
    """`most` bounds one side's length by the other's."""

    reads = ("source", "target")
    filters = ("length_ratio",)

    def __init__(self, most: float, filter_eval: bool) -> None:
        self._most, self._filter_eval = most, filter_eval

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        sizes = [pc.utf8_length(pc.utf8_trim(rows[side], WHITESPACE)).fill_null(0).to_numpy() for side in self.reads]
        lopsided = (np.maximum(*sizes) > self._most * np.minimum(*sizes)) & filterable(rows, self._filter_eval)
        return reject(
            rows, lopsided, "length_ratio", lambda row: f"the sides have {sizes[0][row]} and {sizes[1][row]} characters"
        )


class ComparePairs(ComparingStep):
    """Pairs with the same source, once it is normalised, may be duplicates or leaks."""

    adds = {"leak": pa.bool_(), REPEATS: pa.uint64()}
    writes = ("leak", REPEATS)
    filters = ("duplicate", "leak")
    compares_held = True

    def __init__(self, pair: SentencePair, dedupe: bool, drop_leaks: bool) -> None:
        self._pair, self._dedupe, self._drop_leaks = pair, dedupe, drop_leaks
        self.reads = [WORDING, *pair.made_from, *["language"] * pair.options.has_languages]

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray | None:
        return hashes(self._pair.normalised(rows, self._pair.sides[0])) if self._may_find_any(corpus) else None

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        if not self._may_find_any(corpus):
            return rows
        sources = self._codes(rows, 0)
        if self._dedupe:
            places = [codes(rows[name]) for name in ("split", "language") if name in rows.schema.names]
            pairs = np.stack([*places, sources, self._codes(rows, 1), alive(rows)], axis=1)
            _, firsts, kinds = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
            first, ids = firsts[kinds], rows["id"]
            repeats = (first != np.arange(len(rows))) & filterable(rows, self._pair.filter_eval) & ~is_held(rows)
            rows = with_cells(rows, repeats & alive(rows), **{REPEATS: rows[WORDING].take(first)})
            rows = reject(rows, repeats, "duplicate", lambda row: f"it repeats {ids[first[row]]}")
        train = equal(rows, "split", TRAIN)
        leaks = train & alive(rows) & np.isin(sources, sources[~train & alive(rows)])
        if self._drop_leaks:
            rows = reject(rows, leaks & ~is_held(rows), "leak", "its source is also in an evaluation split")
        return with_columns(rows, leak=leaks & alive(rows))

    def _may_find_any(self, corpus: Corpus) -> bool:
        return self._dedupe or len(corpus.census.splits) > 1

    def _codes(self, rows: Rows, side: int) -> np.ndarray:
        return tf.unique(self._pair.normalised(rows, self._pair.sides[side])).idx.numpy()


class MeasurePairs(Step):
    """Unless it `measures_all`, training pairs are left out, so that they are tokenised only as they are written."""

    writes = ("length", "needed")

    def __init__(self, pair: SentencePair, measures_all: bool, is_limit_chosen: bool) -> None:
        self._pair, self._measures_all = pair, measures_all
        self.reads, self.filters = [*pair.made_from, "needed"], ["too_long"] * is_limit_chosen

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        chosen = alive(rows) & (self._measures_all | ~filterable(rows, self._pair.filter_eval))
        if not chosen.any():
            return rows
        pair = self._pair.with_trained(trained_in(corpus))
        needed = pair.needed([pair.token_counts(rows, side, chosen)[0] for side in pair.sides])
        return pair.refuse_long(with_columns(rows, length=np.minimum(needed, pair.max_length)), needed)
