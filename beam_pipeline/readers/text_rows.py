"""What the two readers of parallel text share."""

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import storage
from beam_pipeline.readers.base import Source
from beam_pipeline.rows import Rows, text, with_columns
from beam_pipeline.tables.base import TEXT


def numbered(rows: Rows, source: Source, path: str) -> Rows:
    """Adds `id` (file name:line) and `location` to rows that have `line`."""
    lines = rows["line"].cast(TEXT)

    def after(name: str) -> pa.ChunkedArray:
        return pc.binary_join_element_wise(text(name), lines, text(":"))

    return with_columns(rows, id=after(source.prefix + storage.name_of(path)), location=after(path))
