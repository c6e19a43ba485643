"""The catalog's files: one for each shard, and a few of what is left out."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_pipeline.dataset.output import checksum_of, write_listed
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.catalog import DROPPED
from beam_pipeline.jobs.job import Job
from beam_pipeline.rows import spill
from beam_pipeline.rows.findings import FINDING_COLUMNS, OF_RECORD, OF_SOUND
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import TEXT, Rows, conformed, flags, is_held, with_cells, with_columns
from tpuprep.errors import TpuprepError
from tpuprep.manifest import CATALOG, LEFT_OUT, STAGING, Manifest
from tpuprep.manifest_types import File

_LEFT_OUT_IN_A_FILE = 200_000
_COMPRESSION = "lz4"


def catalog_files(manifest: Manifest) -> list[File]:
    return [file for file in manifest["files"] if storage.parent_of(file["path"]) in (CATALOG, LEFT_OUT)]


def read(file: File, job: Job) -> Rows:
    """One file of the catalog of the dataset that the job changes, as held rows."""
    assert job.earlier is not None
    path = f"{job.earlier.directory}/{file['path']}"
    content = storage.read(path) if storage.stat(path) else b""
    if checksum_of(content) != file["crc32c"]:
        raise TpuprepError(f"{path} is missing or damaged. Restore it, or {job.earlier.way_out}.")
    return job.catalog.rows_of(pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False))


def write(table: pa.Table, folder: str, path: str) -> File:
    """Dictionaries and statistics would take longer than all the rest, and the files are small."""
    pq.write_table(table, file := io.BytesIO(), compression=_COMPRESSION, use_dictionary=False, write_statistics=False)
    return write_listed(folder, path, file.getvalue())


def as_catalogued(rows: Rows, job: Job) -> Rows:
    """Rows that have been through every step, with all the catalog's columns. They are all held, or none is."""
    if not is_held(rows[:1]).any():
        rows = with_columns(job.catalog.identity.with_form(rows), batch=np.full(len(rows), job.batch, np.int32))
    return conformed(rows, pa.schema(job.catalog.held_columns))


def with_lasting_paths(rows: Rows, job: Job, workspace: Workspace) -> Rows:
    """An unpacked file goes by its place in its archive. Audio that came as bytes has no path."""
    for name in {*job.file_columns, "detail", *FINDING_COLUMNS} & set(rows.schema.names):
        for folder, archive in workspace.archives.items():
            rows = with_columns(rows, **{name: pc.replace_substring(rows[name], folder, archive)})
    for name in job.file_columns:
        rows = with_cells(rows, flags(pc.match_substring(rows[name], f"/{STAGING}/")), **{name: None})
    return rows


def set_aside(rows: Rows, job: Job, workspace: Workspace) -> SpilledRows:
    """Rejects and tombstones, ready for `write_left_out`. They are all held, or none is."""
    if not is_held(rows).any():
        rows = job.catalog.identity.with_digests(rows)
        rows = with_columns(rows, **{DROPPED: pc.is_in(rows["reason"], pa.array(job.filters, TEXT))})
    rows = with_lasting_paths(as_catalogued(rows, job), job, workspace)
    rows = with_cells(rows, np.ones(len(rows), bool), **dict.fromkeys({OF_SOUND, OF_RECORD} & set(rows.schema.names)))
    return spill.save(job.catalog.table_of(rows, left_out=True), workspace.new_file("left_out"))


def write_left_out(pieces: Iterable[SpilledRows], job: Job, folder: str) -> list[File]:
    return [
        write(table, folder, f"{LEFT_OUT}/{job.revision:04}-{number:05}.parquet")
        for number, table in enumerate(_joined(pieces))
    ]


def _joined(pieces: Iterable[SpilledRows]) -> Iterator[pa.Table]:
    tables, count = [], 0
    for piece in pieces:
        tables.append(spill.load([piece]))
        if (count := count + len(tables[-1])) >= _LEFT_OUT_IN_A_FILE:
            yield pa.concat_tables(tables)
            tables, count = [], 0
    if tables:
        yield pa.concat_tables(tables)
