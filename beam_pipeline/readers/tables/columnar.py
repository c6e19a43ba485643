"""What Parquet and Arrow share: typed columns as text, clips as bytes, and the features of Hugging Face `datasets`."""

import functools
import json
import struct
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files.text import MOST_LINE_BYTES
from beam_pipeline.readers.tables.base import SAMPLE_ROWS, Table, sample_row
from beam_pipeline.rows.table import TEXT
from tpuprep.errors import TpuprepError, size_text

_LEAST_CLIP_BYTES = 1000  # A column of bytes whose cells are smaller on average is text, unless it is called `bytes`.


class Columnar(Table):
    """Structs give dotted names, and a row's number stands for its line.

    The struct `audio` of `bytes` and `path` gives the columns `audio` and `audio.path`, and so does one of `array`,
    `sampling_rate` and `path`.
    """

    names: list[str]

    def _name_columns(self, schema: pa.Schema, sizes: Mapping[str, float], takes_lists: bool) -> None:
        """`sizes` has the mean bytes of a cell in each column of bytes that is not all null."""
        features = _features(schema)
        stored = flattened(schema.empty_table()).schema
        fields = [field.name for field in stored if not pa.types.is_nested(field.type)]
        self._rates = _rates_of_arrays(stored)
        blobs = {name for name, size in sizes.items() if name.endswith(".bytes") or size >= _LEAST_CLIP_BYTES}
        blobs |= self._rates.keys()
        fields = [name for name in [*fields, *self._rates] if name in blobs or not name.endswith(".bytes")]
        self.lists = [
            name for name in stored.names if pa.types.is_nested(stored.field(name).type) and name not in blobs
        ]
        if takes_lists:
            fields, self.lists = [*fields, *filter(functools.partial(_lists_labels, stored), self.lists)], []
        items = {name: feature.get("feature", feature) for name, feature in features.items()}
        self._classes = {
            name: item["names"]
            for name, item in items.items()
            if isinstance(item, dict) and item.get("_type") == "ClassLabel"
        }
        self._listed = {
            f"{name}.{language}": (name, language)
            for name, feature in features.items()
            if feature.get("_type") == "TranslationVariableLanguages"
            for language in feature.get("languages") or ()
        }
        images = {
            f"{name}.bytes"
            for name, feature in features.items()
            if feature.get("_type") not in (None, "Audio", "Value")
        }
        self._fields = [*(name for name in fields if name not in images), *self._listed]
        self.names = [name.removesuffix(".bytes").removesuffix(".array") for name in self._fields]
        self.clips = {
            column: self._fields.index(path) if (path := f"{self.names[column]}.path") in self._fields else None
            for column, name in enumerate(self._fields)
            if name in blobs
        }

    def _stored_names(self, columns: Iterable[int]) -> list[str]:
        fields = [self._fields[column] for column in columns]
        fields += [self._rates[name] for name in fields if name in self._rates]
        return list(dict.fromkeys(self._listed[name][0] if name in self._listed else name for name in fields))

    def _text_columns(self) -> list[int]:
        return [column for column in range(len(self.names)) if column not in self.clips]

    def _take_sample(self, batches: Iterable[pa.Table]) -> None:
        """The batches need only the columns of text."""
        self.sample = []
        for rows in batches:
            columns = (
                [None] * len(rows) if column in self.clips else map(_shown, self._values(rows, column).to_pylist())
                for column in range(len(self.names))
            )
            self.sample += map(sample_row, zip(*columns, strict=True))
            if len(self.sample) >= SAMPLE_ROWS:
                break
        if not self.sample:
            raise TpuprepError(f"{self.path} has no rows. Give a table with one example a row.")

    def _rows(self, batch: pa.Table, columns: Mapping[str, int], line: int) -> pa.Table:
        cells = {name: self._values(batch, column) for name, column in columns.items()}
        cells |= {
            name: self._as_text(cells[name], line) for name, column in columns.items() if column not in self.clips
        }
        problems = pa.nulls(len(batch), TEXT)
        for name, language in filter(None, (self._listed.get(self._fields[column]) for column in columns.values())):
            several = [(languages or []).count(language) > 1 for languages in batch[f"{name}.language"].to_pylist()]
            problems = pc.if_else(several, pa.scalar(f"it has several texts in {language}", TEXT), problems)
        return pa.table({"line": np.arange(line, line + len(batch)), "problem": problems, **cells})

    def _values(self, batch: pa.Table, column: int) -> pa.Array | pa.ChunkedArray:
        if (name := self._fields[column]) in self._listed:
            parent, language = self._listed[name]
            pairs = zip(*(batch[f"{parent}.{part}"].to_pylist() for part in ("language", "translation")), strict=True)
            return pa.array([dict(zip(a or [], b or [], strict=False)).get(language) for a, b in pairs], TEXT)
        if name in self._rates:
            pairs = zip(batch[name], batch[self._rates[name]].to_pylist(), strict=True)
            return pa.array([_as_wav(samples.values, rate) for samples, rate in pairs], pa.large_binary())
        if pa.types.is_nested(batch[name].type):
            names = dict(enumerate(self._classes.get(name, ())))
            lists = (
                [str(names.get(item, item)) for item in cell or () if item is not None]
                for cell in batch[name].to_pylist()
            )
            return pa.array([json.dumps(labels, ensure_ascii=False) for labels in lists], TEXT)
        if name in self._classes and pa.types.is_integer(batch[name].type):  # -1 is an example without a label.
            labels = dict(enumerate(self._classes[name]))
            return pa.array([labels.get(number) for number in batch[name].to_pylist()], TEXT)
        return batch[name]

    def _as_text(self, cells: pa.ChunkedArray, first_line: int) -> pa.ChunkedArray:
        if pa.types.is_floating(cells.type):  # pandas writes a missing number as NaN.
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        cells = cells.cast(TEXT)
        if (long := pc.index(pc.greater(pc.binary_length(cells), MOST_LINE_BYTES), True).as_py()) >= 0:
            raise TpuprepError(
                f"{self.path}:{first_line + long} has a field longer than the limit of {size_text(MOST_LINE_BYTES)}. "
                "Check that it is the right column, and that it has one example a row."
            )
        return cells


def flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def byte_columns(schema: pa.Schema) -> Collection[str]:
    fields = flattened(schema.empty_table()).schema
    return [field.name for field in fields if pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type)]


def _lists_labels(schema: pa.Schema, name: str) -> bool:
    item = getattr(schema.field(name).type, "value_type", pa.null())
    return pa.types.is_integer(item) or pa.types.is_string(item) or pa.types.is_large_string(item)


def _rates_of_arrays(schema: pa.Schema) -> dict[str, str]:
    """For each column of samples, the column of their rates."""
    found = {}
    for field in schema:
        parent, dot, name = field.name.rpartition(".")
        rates = [
            parent + dot + rate for rate in ("sampling_rate", "sample_rate") if parent + dot + rate in schema.names
        ]
        if name in ("array", "audio", "waveform", "speech", "samples") and pa.types.is_nested(field.type) and rates:
            found[field.name] = rates[0]
    return found


def _as_wav(samples: pa.Array | None, rate: object) -> bytes | None:
    """A file of 32-bit floats. Whole numbers are taken for 16-bit samples, and the longer of two axes for time."""
    if samples is None:
        return None
    try:
        values = np.array(samples.to_pylist()) if pa.types.is_nested(samples.type) else samples.to_numpy(False)
        values = (values / 32_768 if values.dtype.kind == "i" else values).astype("<f4")
        frames = values[:, None] if values.ndim == 1 else values.T if len(values) < values.shape[1] else values
        hertz, width = int(rate or 0), 4 * frames.shape[1]  # type: ignore[call-overload]
        # libsndfile would write the time of day into it, and the same corpus must give the same bytes.
        layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, frames.shape[1], hertz, hertz * width, width, 32)
    except (ValueError, TypeError, struct.error):
        return b"no array of samples"  # Which is rejected as no audio.
    body = b"WAVE" + layout + struct.pack("<4sI", b"data", frames.nbytes) + frames.tobytes()
    return struct.pack("<4sI", b"RIFF", len(body)) + body


def _features(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    except (KeyError, TypeError, AttributeError, ValueError):
        return {}


def _shown(value: object) -> str | None:
    if isinstance(value, bytes):  # Only text is ever shown.
        text = value[:200].decode(errors="replace")
        return text if text.rstrip("\ufffd").isprintable() and "\ufffd" not in text[:-1] else None
    return None if value is None else str(value)
