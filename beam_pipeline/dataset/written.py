"""From a finished shard to its file of the catalog, and to all that is counted and listed from that."""

import uuid
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.dataset import catalog
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.findings import Listed, list_findings
from beam_pipeline.dataset.shards import NamedShard, Receipt, rows_of
from beam_pipeline.rows.counts import ShardCounts
from beam_pipeline.rows.findings import OF_SOUND
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import TEXT, alive, kept, numbers, text, with_columns
from tpuprep.manifest_types import File

CountsKey = tuple[str, str, bool]  # The split, the language, and whether the examples are new.


class Catalogued(NamedTuple):
    """A shard with its catalog's `file` in the build, and the rejects that writing it has given."""

    receipt: Receipt
    file: File | None
    left_out: SpilledRows | None


class Written(NamedTuple):
    """All that the dataset is to have. One worker holds every shard, so the far larger counts come summed."""

    shards: list[Catalogued]
    counts: Mapping[CountsKey, ShardCounts]
    listed: Listed

    def new_examples(self) -> int:
        return sum(shard.receipt.file["examples"] for shard in self.shards if shard.receipt.is_new)

    def total(self, split: str | None = None, language: str | None = None, only_new: bool = False) -> ShardCounts:
        return ShardCounts.total(
            counts
            for (its_split, its_language, is_new), counts in self.counts.items()
            if split in (None, its_split) and language in (None, its_language) and (is_new or not only_new)
        )


def catalogue(
    receipt: Receipt, of_sound: Sequence[tuple[int, str]] | None, name: NamedShard | None, build: Build
) -> tuple[Catalogued, ShardCounts, Listed]:
    """`of_sound` are the findings in its clips by their records, if those have been judged since indexing."""
    job, workspace, rows = build.job, build.workspace, rows_of(receipt, build.job)
    receipt = receipt._replace(rows=None)  # The commit holds every receipt, and needs no rows.
    counts, left_out, file = build.fitted.count(rows), None, None
    if job.has_catalog and not alive(rows).all():
        left_out = catalog.set_aside(rows.filter(~alive(rows)), job, workspace)
    if name is None:
        return Catalogued(receipt, None, left_out), counts, Listed()
    rows = kept(rows)
    rows = with_columns(
        rows, shard=pa.repeat(text(name.entry["path"]), len(rows)), index=name.first + numbers(rows, "record")
    )
    if of_sound is not None:
        cells = np.full(len(rows), None)
        cells[[record for record, _ in of_sound]] = [cell for _, cell in of_sound]
        rows = with_columns(rows, **{OF_SOUND: pa.array(cells, TEXT)})
    if job.has_catalog:
        table = job.catalog.table_of(catalog.with_lasting_paths(rows, job, workspace))
        file = catalog.write(table, build.folder, f"catalogs/{uuid.uuid4().hex[:16]}")
    return Catalogued(receipt, file, left_out), counts, list_findings(rows, workspace) if job.inspection else Listed()
