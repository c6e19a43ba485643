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

from beam_pipeline.files import listing, storage
from beam_pipeline.files.text import FileRange
from beam_pipeline.readers.arrays import npy
from beam_pipeline.readers.base import Input, Reader, Section
from beam_pipeline.readers.numbering import numbered
from beam_pipeline.readers.splits import FolderSplits
from beam_pipeline.rows.table import RowBatch
from tpuprep.errors import TpuprepError, size_text
from tpuprep.manifest import FEATURE_NAME, RESERVED_FEATURES

MOST_ROW_BYTES = 256_000_000
_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 50_000
_BATCHES_IN_A_SECTION = 8
_INT32 = np.iinfo(np.int32)


def column_of(name: str) -> str:
    return f"array:{name}"


def column_type(header: npy.Header) -> pa.DataType:
    cell = {"f": pa.float32(), "S": pa.large_binary(), "U": pa.large_binary()}.get(header.dtype.kind, pa.int32())
    return pa.list_(cell, math.prod(header.shape[1:]))


class Npy(Reader):
    """`groups` holds the headers of each set of aligned arrays, by the path that names the set."""

    name = "npy"

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self.groups: dict[str, dict[str, npy.Header]] = {}
        for group in self._group_paths():
            with self._opened(group) as files:
                headers = {name: npy.read_header(file, place) for name, (place, file) in files.items()}
            self.groups[group] = _checked(group, headers)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return storage.is_folder(input.path) or storage.read(input.path, 0, 6) == b"\x93NUMPY"

    def describe(self) -> str:
        headers = next(iter(self.groups.values()))
        return f"{self.name}: " + ", ".join(f"{name} {h.dtype} {list(h.shape)}" for name, h in headers.items())

    def uses(self, path: str) -> bool:
        return _is_npy(path) and storage.parent_of(path) in self.groups

    def _group_paths(self) -> list[str]:
        """The folders of arrays that are splits or, if there are none, the input itself."""
        tree, splits = self.input.tree, FolderSplits(self.input.tree)
        return [folder for folder in tree.folders_with(_is_npy, nested=True) if splits.of(folder)] or [tree.root]

    @contextlib.contextmanager
    def _opened(self, group: str) -> Iterator[dict[str, tuple[str, BinaryIO]]]:
        paths = [group, *self.input.siblings]
        if storage.is_folder(group):
            paths = [f"{group}/{name}" for name in listing.visible(group)[1] if _is_npy(name)]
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
        return min(max(_BATCH_BYTES // sum(h.row_bytes for h in self.groups[group].values()), 1), _BATCH_ROWS)

    def _count(self, group: str) -> int:
        return next(iter(self.groups[group].values())).shape[0]

    def sections(self) -> Iterator[Section]:
        splits = FolderSplits(self.input.tree)
        for group in self.groups:
            size, count = self._step(group) * _BATCHES_IN_A_SECTION, self._count(group)
            for first in range(0, count, size):
                yield Section(group, splits.of(group), FileRange(first, min(first + size, count)))

    def read(self, section: Section) -> Iterator[RowBatch]:
        headers, step = self.groups[section.path], self._step(section.path)
        start, stop = section.part.start, section.part.stop or self._count(section.path)
        with self._opened(section.path) as files:
            streams = [npy.read_rows(files[name][1], header, start, stop, step) for name, header in headers.items()]
            for low, arrays in zip(range(start, stop, step), zip(*streams, strict=True), strict=True):
                count = len(arrays[0])
                columns = {
                    column_of(name): _column(header, array.reshape(count, -1), low)
                    for (name, header), array in zip(headers.items(), arrays, strict=True)
                }
                rows = pa.table({"line": np.arange(low + 1, low + count + 1), **columns})
                yield RowBatch(numbered(rows, self.input, section.path), (low + count - start) / (stop - start))


def _is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


def _column(header: npy.Header, values: np.ndarray, low: int) -> pa.Array:
    """[rows, cells] as a column. `low` is the number of rows before these."""
    kind = values.dtype.kind
    if kind == "f":
        with np.errstate(over="ignore"):  # What becomes infinite is rejected later.
            values = values.astype(np.float32, copy=False)
    elif kind in "iub":
        if kind != "b" and not _INT32.min <= int(values.min()) <= int(values.max()) <= _INT32.max:
            row, cell = np.argwhere((values > _INT32.max) | (values < _INT32.min))[0]
            raise TpuprepError(
                f"{header.place}: row {low + row + 1:,} holds {values[row, cell]}, which the loader's int32 cannot. "
                "Number the values from 0, or save the array as floats."
            )
        values = values.astype(np.int32, copy=False)
    cells = pa.array(values.ravel().tolist() if kind in "SU" else values.ravel(), column_type(header).value_type)
    return pa.FixedSizeListArray.from_arrays(cells, values.shape[1])


class Npz(Npy):
    """Read in one pass, which checks each member's CRC and is all that a compressed one allows."""

    name = "npz"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return not storage.is_folder(input.path) and storage.read(input.path, 0, 2) == b"PK"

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

    def sections(self) -> Iterator[Section]:
        if self._count(self.input.path):
            yield Section(self.input.path)


def _checked(group: str, headers: dict[str, npy.Header]) -> dict[str, npy.Header]:
    if not headers:
        raise TpuprepError(f"{group} holds no arrays. Give an .npz, a folder of .npy files, or each .npy.")
    for name, header in headers.items():
        if name in RESERVED_FEATURES or not FEATURE_NAME.fullmatch(name):
            raise TpuprepError(
                f"{header.place}: {name!r} cannot name a feature; {', '.join(RESERVED_FEATURES)} are reserved, "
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
