"""A row of an array, which is stored as it is."""

from beam_pipeline.jobs.base import Encoder, Field
from beam_pipeline.readers.arrays.aligned import column_of, column_type
from beam_pipeline.readers.arrays.npy import Header
from beam_pipeline.rows.counts import IndexCounts
from transforms.arrays import ArrayStep

DTYPES = {"f": "float32", "i": "int64", "u": "int64", "b": "bool", "S": "string", "U": "string"}


class Array(Field):
    """With `depth`, its values are ids below that. `one_hot` says where their one-hot form is made."""

    def __init__(self, name: str, header: Header, depth: int | None, one_hot: str | None) -> None:
        self.name, self.column, self.dtype, self.depth = name, column_of(name), DTYPES[header.dtype.kind], depth
        self.columns, self.identity_columns = {self.column: column_type(header)}, [self.column]
        stored = (one_hot or ("on-load" if header.shape[1:] else "stored")) == "stored"
        self.step = ArrayStep(name, self.dtype.replace("bool", "int64"), header.shape[1:], depth if stored else None)

    def fit(self, counts: IndexCounts) -> Encoder:
        booleans = [self.name] if self.dtype == "bool" else []
        return Encoder(step=self.step, plain_inputs={self.name: self.column}, booleans=booleans)
