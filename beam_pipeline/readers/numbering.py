"""Ids for rows that have only their place in a file."""

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files import storage
from beam_pipeline.readers.base import Input
from beam_pipeline.rows.table import TEXT, Rows, text, with_columns


def numbered(rows: Rows, input: Input, path: str) -> Rows:
    """Adds `id` (file name:line) and `location` to rows that have `line`."""
    lines = rows["line"].cast(TEXT)

    def after(name: str) -> pa.ChunkedArray:
        return pc.binary_join_element_wise(text(name), lines, text(":"))

    name = storage.name_of(path) if path == input.path else path.removeprefix(f"{input.path}/")
    return with_columns(rows, id=after(input.prefix + name), location=after(path))
