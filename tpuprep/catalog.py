"""Reading a dataset's catalog, which needs pyarrow."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from tpuprep import files
from tpuprep.errors import TpuprepError
from tpuprep.manifest import Manifest, require_catalog


def tables_of(directory: str, manifest: Manifest, split: str | None = None) -> Iterator[pa.Table]:
    """One for each shard, by split and then in the order of `index`."""
    require_catalog(manifest, directory)
    for name in [split] if split else manifest["splits"]:
        for shard in sorted(manifest["splits"][name]["shards"], key=lambda shard: shard["bucket"]):
            path = f"{directory}/{shard['catalog']}"
            try:
                yield pq.ParquetFile(pa.BufferReader(files.read(path))).read()
            except (OSError, pa.ArrowInvalid) as error:
                raise TpuprepError(
                    f"{path} cannot be read ({error}). Check the dataset with `tpuprep verify`."
                ) from None
