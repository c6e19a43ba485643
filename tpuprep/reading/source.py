"""`data.source(split)`: any record of a split by its number, without TensorFlow."""

import bisect
import concurrent.futures
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np

from tpuprep import files
from tpuprep.errors import TpuprepError
from tpuprep.features import compact
from tpuprep.features.derived import in_device_types
from tpuprep.features.ops import Features
from tpuprep.manifest import FULL_SCALE, record_shapes, stored_waveforms
from tpuprep.reading import examples
from tpuprep.reading.record_file import RecordFile, UnpackedCopies
from tpuprep.reading.shards import Origin, split_shards

REQUESTS_AT_ONCE = 8
_PARSED_AT_ONCE = 64


class Source:
    """Item n is the record that `references(split)[n]` belongs to, as a dict of its stored features.

    Numbers are NumPy arrays, strings are bytes, and a stored waveform is its samples, as floats from -1 to 1.
    """

    def __init__(self, origins: Sequence[Origin], split: str) -> None:
        self._manifest = origins[0].manifest
        self._name = f"tpuprep.Source({split!r} of {[origin.manifest.get('fingerprint') for origin in origins]})"
        copies = UnpackedCopies()
        self._files = [RecordFile(shard, copies) for bucket in split_shards(origins, split) for shard in bucket.files]
        self._firsts = [file.shard.first for file in self._files]
        self._length = sum(file.shard.examples for file in self._files)
        self.is_remote = any(files.is_remote(origin.directory) for origin in origins)

    def __repr__(self) -> str:
        """Grain compares this when it restores an iterator. It stays the same when the dataset is moved."""
        return self._name

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        if not -self._length <= (number := operator.index(index)) < self._length:
            raise IndexError(f"There is no record {number:,}: the split has {self._length:,}.")
        number %= self._length
        batch = in_device_types(self.stored([number], self._file_of(number).shard.bucket), self._manifest)
        example = {name: value[0] for name, value in batch.items()}
        for name in stored_waveforms(self._manifest):
            example[name] = np.frombuffer(example[name], "<i2") / np.float32(FULL_SCALE)
        return example

    def stored(self, numbers: Sequence[int], bucket: int, wanted: Callable[[str], bool] = bool) -> Features:
        """The wanted features of these records of one bucket, as a batch."""
        if self.is_remote and len(numbers) > 1:
            with concurrent.futures.ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
                return self._parsed(list(threads.map(self._record, numbers)), bucket, wanted)
        return self._parsed([self._record(number) for number in numbers], bucket, wanted)

    def column(self, name: str) -> Iterator[Any]:
        """One feature of every record, in a single pass over the files."""
        for file in self._files:
            records = file.records()
            while some := list(itertools.islice(records, _PARSED_AT_ONCE)):
                yield from self._parsed(some, file.shard.bucket, name.__eq__)[name].tolist()

    def _file_of(self, number: int) -> RecordFile:
        return self._files[bisect.bisect_right(self._firsts, number) - 1]

    def _record(self, number: int) -> bytes:
        file = self._file_of(number)
        return file.record(number - file.shard.first)

    def _parsed(self, records: list[bytes], bucket: int, wanted: Callable[[str], bool]) -> Features:
        shapes, features = record_shapes(self._manifest, bucket), self._manifest["features"]
        try:
            schema = {name: (features[name]["dtype"], shapes[name]) for name in shapes if wanted(name)}
            return compact.restored(examples.parse(records, schema), self._manifest, bucket)
        except (KeyError, ValueError) as error:
            raise TpuprepError(
                f"A record does not match its dataset's schema ({error!r}). `tpuprep verify` names the shard."
            ) from None
