"""Aligned arrays."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from beam_pipeline.jobs.base import Batch, Job
from beam_pipeline.readers.arrays import Npy, Npz, column_of, column_type
from beam_pipeline.readers.base import Reader
from beam_pipeline.readers.npy import Header
from beam_pipeline.rows import Rows
from tpuprep.errors import TpuprepError, UsageError, suggest
from transforms.arrays import ArrayPart
from transforms.recipe import Part, graph_inputs

_KINDS = {"f": "float32", "i": "int64", "u": "int64", "b": "bool", "S": "string", "U": "string"}


def _summary(headers: dict[str, Header]) -> str:
    return ", ".join(f"{name} {_KINDS[h.dtype.kind]} {list(h.shape[1:])}" for name, h in headers.items())


class ArraysJob(Job):
    readers = (Npz, Npy)
    _headers: dict[str, Header]

    def meet(self, readers: Sequence[Reader]) -> None:
        groups = [group for reader in readers if isinstance(reader, Npy) for group in reader.groups.items()]
        if not groups:
            raise UsageError("The arrays job learns its shapes from --input. Give one.")
        (first, self._headers), *others = groups
        for path, headers in others:
            if _summary(headers) != _summary(self._headers):
                raise TpuprepError(
                    f"{first} has {_summary(self._headers)}, but {path} has {_summary(headers)}. "
                    "Give every input the same names, kinds and row shapes."
                )
        for name in self.settings.one_hot_of:
            if name not in self._headers:
                raise UsageError(
                    f"--one-hot-of names {name!r}, and there is no such array.{suggest(name, self._headers)}"
                )
            if self._headers[name].dtype.kind not in "iu":
                raise UsageError(f"--one-hot-of needs integers, and {name} is {self._headers[name].dtype}. Convert it.")
            if f"{name}_one_hot" in self._headers:
                raise UsageError(f"--one-hot-of {name} would replace the array {name}_one_hot. Rename that array.")
        if self.earlier and (before := self.earlier.manifest["graph"]["inputs"]) != graph_inputs(self.parts()):
            wanted = ", ".join(f"{name} {info['dtype']} {info['shape']}" for name, info in before.items())
            raise TpuprepError(f"{first} has {_summary(self._headers)}, but the reused transform takes {wanted}.")

    def columns(self) -> dict[str, pa.DataType]:
        return super().columns() | {column_of(name): column_type(header) for name, header in self._headers.items()}

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        for name, header in self._headers.items():
            where = self.settings.one_hot or ("on-load" if header.shape[1:] else "stored")
            depth = self.settings.one_hot_of.get(name) if where == "stored" else None
            parts.append(ArrayPart(name, _KINDS[header.dtype.kind].replace("bool", "int64"), header.shape[1:], depth))
        return parts

    def is_bool(self, feature: str) -> bool:
        return feature in self._headers and self._headers[feature].dtype.kind == "b"

    def for_graph(self, rows: Rows) -> Batch:
        tensors: dict[str, Any] = {}
        for name, info in graph_inputs(self.parts()).items():
            values = rows[column_of(name)].combine_chunks().flatten().to_numpy(zero_copy_only=False)
            tensors[name] = tf.constant(values.reshape(-1, *info["shape"]), info["dtype"])
        return Batch(rows, tensors)
