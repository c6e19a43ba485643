"""Aligned arrays: an .npz, a folder of .npy files, or .npy files given one by one."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from beam_pipeline import storage
from beam_pipeline.readers import listing, npy
from beam_pipeline.readers.base import Part, Reader, Source
from beam_pipeline.readers.text_rows import numbered
from beam_pipeline.rows import reject
from beam_pipeline.settings import ArraysSettings
from beam_pipeline.splits import is_usual
from beam_pipeline.tables.base import TEXT, Chunk, Stretch
from tpuprep.errors import TpuprepError, size_text

MOST_ROW_BYTES = 256_000_000
_RESERVED = ("id", "index", "weight")
_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 50_000
_CHUNKS_IN_A_PART = 8
_INT32 = np.iinfo(np.int32)


def column_of(name: str) -> str:
    return f"array:{name}"


def column_type(header: npy.Header) -> pa.DataType:
    cell = {"f": pa.float32(), "S": pa.large_binary(), "U": pa.large_binary()}.get(header.dtype.kind, pa.int32())
    return pa.list_(cell, math.prod(header.shape[1:]))


class Npy(Reader):
    """`groups` holds the headers of each set of aligned arrays, by the path that names the set."""

    name = "npy"

    def __init__(self, source: Source, settings: ArraysSettings) -> None:
        super().__init__(source, settings)
        self.groups: dict[str, dict[str, npy.Header]] = {}
        for group in self._group_paths():
            with self._opened(group) as files:
                headers = {name: npy.read_header(file, place) for name, (place, file) in files.items()}
            self.groups[group] = _checked(group, headers)

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return storage.is_folder(source.path) or storage.read(source.path, 0, 6) == b"\x93NUMPY"

    def describe(self) -> str:
        headers = next(iter(self.groups.values()))
        return f"{self.name}: " + ", ".join(f"{name} {h.dtype} {list(h.shape)}" for name, h in headers.items())

    def _group_paths(self) -> list[str]:
        root = self.source.path
        return [f"{root}/{name}" for name in listing.visible(root)[0] if is_usual(name)] or [root]

    @contextlib.contextmanager
    def _opened(self, group: str) -> Iterator[dict[str, tuple[str, BinaryIO]]]:
        paths = [group, *self.source.siblings]
        if storage.is_folder(group):
            paths = [f"{group}/{name}" for name in listing.visible(group, None)[1] if name.lower().endswith(".npy")]
        files: dict[str, tuple[str, BinaryIO]] = {}
        with contextlib.ExitStack() as stack:
            for path in paths:
                name = re.sub(r"(?i)\.npy$", "", storage.name_of(path))
                if name in files:
                    raise TpuprepError(
                        f"{files[name][0]} and {path} would both be {name}. Give each set's folder instead."
                    )
                files[name] = path, stack.enter_context(storage.reading(path))
            yield files

    def _step(self, group: str) -> int:
        return min(max(_CHUNK_BYTES // sum(h.row_bytes for h in self.groups[group].values()), 1), _CHUNK_ROWS)

    def _count(self, group: str) -> int:
        return next(iter(self.groups[group].values())).shape[0]

    def parts(self) -> Iterator[Part]:
        for group in self.groups:
            subset = None if group == self.source.path else storage.name_of(group)
            size, count = self._step(group) * _CHUNKS_IN_A_PART, self._count(group)
            yield from (Part(group, subset, Stretch(n, min(n + size, count))) for n in range(0, count, size))

    def read(self, part: Part) -> Iterator[Chunk]:
        headers, step = self.groups[part.path], self._step(part.path)
        start, stop = part.stretch.start, part.stretch.stop or self._count(part.path)
        with self._opened(part.path) as files:
            streams = [npy.read_rows(files[name][1], header, start, stop, step) for name, header in headers.items()]
            for low, arrays in zip(range(start, stop, step), zip(*streams, strict=True), strict=True):
                count = len(arrays[0])
                rows = pa.table(
                    {"line": np.arange(low + 1, low + count + 1)}
                    | dict.fromkeys(("reason", "detail"), pa.nulls(count, TEXT))
                )
                for (name, header), array in zip(headers.items(), arrays, strict=True):
                    rows = self._with_array(rows, name, header, array.reshape(count, -1), low)
                yield Chunk(numbered(rows, self.source, part.path), (low + count - start) / (stop - start))

    def _with_array(self, rows: pa.Table, name: str, header: npy.Header, values: np.ndarray, low: int) -> pa.Table:
        kind = values.dtype.kind
        if kind == "f":
            with np.errstate(over="ignore"):
                values = values.astype(np.float32, copy=False)
            rows = reject(rows, ~np.isfinite(values).all(1), "not_finite", f"{name} holds NaN, or what float32 cannot")
        elif kind in "iub":
            if kind != "b" and not _INT32.min <= int(values.min()) <= int(values.max()) <= _INT32.max:
                row, cell = np.argwhere((values > _INT32.max) | (values < _INT32.min))[0]
                raise TpuprepError(
                    f"{header.place}: row {low + row + 1:,} holds {values[row, cell]}, which the "
                    "loader's int32 cannot. "
                    "Number the values from 0, or save the array as floats."
                )
            values = values.astype(np.int32, copy=False)
            if depth := self.settings.one_hot_of.get(name):
                outside = ((values < 0) | (values >= depth)).any(1)
                rows = reject(rows, outside, "out_of_range", f"{name} is outside 0 to {depth - 1}; see --one-hot-of")
        cells = pa.array(values.ravel().tolist() if kind in "SU" else values.ravel(), column_type(header).value_type)
        return rows.append_column(column_of(name), pa.FixedSizeListArray.from_arrays(cells, values.shape[1]))


class Npz(Npy):
    """Read in one pass, which checks each member's CRC and is all that a compressed one allows."""

    name = "npz"

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return not storage.is_folder(source.path) and storage.read(source.path, 0, 2) == b"PK"

    @contextlib.contextmanager
    def _opened(self, group: str) -> Iterator[dict[str, tuple[str, BinaryIO]]]:
        try:
            with contextlib.ExitStack() as stack:

                def archive() -> zipfile.ZipFile:  # One each, so that members do not drag a shared buffer about.
                    return stack.enter_context(zipfile.ZipFile(stack.enter_context(storage.reading(group))))

                yield {
                    name.removesuffix(".npy"): (f"{group}/{name}", cast(BinaryIO, archive().open(name)))
                    for name in archive().namelist()
                    if name.endswith(".npy") and not listing.is_litter(name)
                }
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise TpuprepError(f"{group} is damaged or cut short ({error}). Save or copy it again.") from None

    def parts(self) -> Iterator[Part]:
        if self._count(self.source.path):
            yield Part(self.source.path)


def _checked(group: str, headers: dict[str, npy.Header]) -> dict[str, npy.Header]:
    if not headers:
        raise TpuprepError(f"{group} holds no arrays. Give an .npz, a folder of .npy files, or each .npy.")
    for name, header in headers.items():
        if name in _RESERVED or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
            raise TpuprepError(
                f"{header.place}: {name!r} cannot name a feature; {', '.join(_RESERVED)} are reserved, "
                "and a name takes only ASCII letters, digits, '_', '.' and '-'. Rename the array."
            )
    if len({header.shape[0] for header in headers.values()}) > 1:
        counts = ", ".join(f"{name} has {header.shape[0]:,}" for name, header in headers.items())
        raise TpuprepError(f"{group}: the arrays have unequal numbers of rows: {counts}. Give arrays that align.")
    if (size := sum(4 * math.prod(header.shape[1:]) for header in headers.values())) > MOST_ROW_BYTES:
        raise TpuprepError(
            f"{group}: one record would be {size_text(size)}; the limit is {size_text(MOST_ROW_BYTES)}. "
            "Check that the first axis is the examples."
        )
    return dict(sorted(headers.items()))
