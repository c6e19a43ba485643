"""A row of an array, which is stored as it is."""

import numpy as np

from beam_pipeline.jobs.base import Encoder, Field
from beam_pipeline.readers.arrays.aligned import column_of, column_type
from beam_pipeline.readers.arrays.npy import Header
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.table import Rows, reject
from transforms.arrays import ArrayStep

DTYPES = {"f": "float32", "i": "int64", "u": "int64", "b": "bool", "S": "string", "U": "string"}


class Array(Field):
    """With `depth`, its values are ids below that. `one_hot` says where their one-hot form is made."""

    def __init__(self, name: str, header: Header, depth: int | None, one_hot: str | None) -> None:
        self._name, self._dtype, self._depth = name, DTYPES[header.dtype.kind], depth
        self.columns = {column_of(name): column_type(header)}
        stored = (one_hot or ("on-load" if header.shape[1:] else "stored")) == "stored"
        self.step = ArrayStep(name, self._dtype.replace("bool", "int64"), header.shape[1:], depth if stored else None)

    def check(self, rows: Rows) -> Rows:
        if not (self._dtype == "float32" or self._depth):
            return rows
        pieces = [chunk.flatten().to_numpy() for chunk in rows[column_of(self._name)].chunks]
        values = (pieces[0] if len(pieces) == 1 else np.concatenate(pieces)).reshape(len(rows), -1)
        if self._depth:
            unusable, reason = (values < 0) | (values >= self._depth), "out_of_range"
            detail = f"{self._name} is outside 0 to {self._depth - 1}; see --one-hot-of"
        else:
            unusable, reason = ~np.isfinite(values), "not_finite"
            detail = f"{self._name} holds NaN, or what float32 cannot"
        return reject(rows, np.asarray(unusable.any(1)), reason, detail)

    def fit(self, counts: IndexCounts) -> Encoder:
        booleans = [self._name] if self._dtype == "bool" else []
        return Encoder(step=self.step, plain_inputs={self._name: column_of(self._name)}, booleans=booleans)
