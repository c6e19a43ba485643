"""Hashes of what a row holds, by which a catalog knows it again. Catalogs keep them, so they must never change."""

import functools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_pipeline.rows.hashing import hashes, mixed, string_tensor
from beam_pipeline.rows.table import Rows

WORDING = "wording_hash"  # Of an input's texts, label or arrays, and its language.
STRETCH = "stretch_hash"  # Of the times, the channel and the track that it takes of its audio.
FORM = "form_hash"  # Of all that a record is made from, but for its audio files and its prompt.
PROMPT = "prompt_hash"  # Of the text before a window, where that is stored in its record.
FOLLOWS = "follows_hash"  # The STRETCH of the window whose text that is.
REPEATS = "repeats_hash"  # The WORDING of the pair that this one was rejected for repeating.
CORPUS_SPLIT = "corpus_split"  # Its split before a holdout, if there is one.
_MICROSECONDS = 1e6


def combined(*parts: np.ndarray) -> np.ndarray:
    """One hash for each row from several, whose order matters."""
    return functools.reduce(lambda total, part: mixed(total ^ part.astype(np.uint64)), parts, np.ones(1, np.uint64))


def content_hashes(rows: Rows, columns: Iterable[str]) -> np.ndarray:
    """An empty cell counts as an empty text, or as 0. Seconds count to the microsecond."""
    return combined(np.zeros(len(rows), np.uint64), *(_hashes_of(rows[name]) for name in columns))


def _hashes_of(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_large_string(column.type) or not len(column):
        return hashes(column)
    if pa.types.is_floating(column.type):
        return np.rint(column.fill_null(0).to_numpy() * _MICROSECONDS).astype(np.int64)
    if not pa.types.is_fixed_size_list(column.type):
        return column.cast(pa.uint64(), safe=False).fill_null(0).to_numpy()
    values = column.combine_chunks().flatten()
    cells = string_tensor(pa.chunked_array([values])) if values.type == pa.large_binary() else values.to_numpy()
    return tf.fingerprint(tf.reshape(cells, [len(column), -1])).numpy().view("<u8")[:, 0]


def pair_off(
    keys: Iterable[np.ndarray], seekers: np.ndarray, candidates: np.ndarray, twins: np.ndarray | None = None
) -> np.ndarray:
    """Gives each of the seeking rows the number of a candidate row with an equal key, or -1.

    The keys are tried in turn. A candidate is taken only once, and among equal rows the first go together.
    `twins` has the pairs that have been made already.
    """
    twins = np.full(len(seekers), -1) if twins is None else twins.copy()
    for key in keys:
        is_free = candidates.copy()
        is_free[twins[twins >= 0]] = False
        ours, theirs = np.flatnonzero(seekers & (twins < 0)), np.flatnonzero(is_free)
        if not (len(ours) and len(theirs)):
            break
        _, found, taken = np.intersect1d(_numbered(key[ours]), _numbered(key[theirs]), return_indices=True)
        twins[ours[found]] = theirs[taken]
    return twins


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Tells equal keys apart by how many of them came before."""
    order, ranks = np.argsort(keys, kind="stable"), np.zeros(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return combined(keys, ranks)
