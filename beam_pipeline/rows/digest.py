"""A hash of rows, by which a later run knows whether its input is the same."""

import hashlib

import numpy as np
import pyarrow as pa

from beam_pipeline.rows.byte_columns import offsets_of
from beam_pipeline.rows.content import CORPUS_SPLIT, FOLLOWS, REPEATS, STRETCH, WORDING
from beam_pipeline.rows.findings import FOUND, MEASURED, OF_SOUND
from beam_pipeline.rows.table import MEMBER_DETAILS, Rows

# These follow from the other columns, and have had any effect on `split` or `reason`.
_DERIVED = ("holdout_key", FOUND, OF_SOUND, WORDING, STRETCH, FOLLOWS, REPEATS, CORPUS_SPLIT, MEMBER_DETAILS)


def digest(rows: Rows) -> int:
    """It depends on the values alone: not on their layout in memory, nor on columns that are all null."""
    total = hashlib.sha256()
    for column in (rows[name] for name in rows.schema.names if name not in _DERIVED and not name.startswith(MEASURED)):
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if array.null_count == len(array):
            continue
        array = (array.flatten() if pa.types.is_fixed_size_list(array.type) else array).drop_null()
        total.update(column.is_null().to_numpy().tobytes())
        if pa.types.is_large_string(array.type) or pa.types.is_large_binary(array.type):
            offsets = offsets_of(array)
            total.update(np.diff(offsets).data)
            total.update((array.buffers()[2] or b"")[offsets[0] : offsets[-1]])
        else:
            total.update(np.ascontiguousarray(array.to_numpy(zero_copy_only=False)).data)
    return int.from_bytes(total.digest()[:16])
