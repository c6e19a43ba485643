"""Reading: from readers to rows that have their split and have passed the first checks."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import storage
from beam_pipeline.ahead import one_ahead
from beam_pipeline.hashing import hashes, shares
from beam_pipeline.jobs.base import Job
from beam_pipeline.readers.base import Part, Reader
from beam_pipeline.rows import Row, Rows, Tally, batched, conformed, equal, flags, text, with_columns
from beam_pipeline.splits import arrival
from beam_pipeline.stages.steps import spread, step
from beam_pipeline.tables.base import TEXT, Chunk
from beam_pipeline.workspace import Workspace
from tpuprep.manifest import TRAIN

_ROWS_AT_ONCE = 10_000


class Read(NamedTuple):
    """Rows in the job's columns, a tally of the corpus's own splits, and the share of the part read so far."""

    rows: Rows
    subsets: Tally
    done: float


def read_corpus(pipeline: beam.Pipeline, job: Job, readers: Sequence[Reader], workspace: Workspace) -> beam.PCollection:
    parts = pipeline | "Inputs" >> beam.Create(range(len(readers))) | step("Divide", _parts, readers)
    return spread(parts, "SpreadParts") | step("Read", _read, job, readers, workspace)


def _parts(number: int, readers: Sequence[Reader]) -> Iterator[tuple[str, tuple[int, Part]]]:
    for place, part in enumerate(readers[number].parts()):
        yield f"{number}/{place}", (number, part)


def _read(item: tuple[int, Part], job: Job, readers: Sequence[Reader], workspace: Workspace) -> Iterator[Read]:
    reader = readers[item[0]]
    for read in one_ahead(read_part(job, reader, item[1]), storage.is_remote(reader.source.path)):
        rows = read.rows
        for folder, archive in workspace.archives.items():
            rows = with_columns(rows, location=pc.replace_substring(rows["location"], folder, archive))
        workspace.report("read", len(rows))
        yield read._replace(rows=rows)


def read_part(job: Job, reader: Reader, part: Part) -> Iterator[Read]:
    wanted, schema = job.settings.splits, job.schema()
    if wanted and part.subset and not _is_wanted(part.subset, wanted):
        yield Read(schema.empty_table(), Tally([("subset", part.subset)]), 1.0)
        return
    for rows, done in _chunks(reader, part, schema):
        if part.subset or "subset" not in rows.schema.names:
            subsets = pa.repeat(text(part.subset or TRAIN), len(rows)).dictionary_encode()
        else:
            subsets = pc.utf8_trim_whitespace(rows["subset"]).fill_null(TRAIN).combine_chunks().dictionary_encode()
        names = [name or TRAIN for name in subsets.dictionary.to_pylist()]
        splits = pa.array([reader.source.split or arrival(name) for name in names], TEXT).take(subsets.indices)
        rows = conformed(rows, schema)
        rows = with_columns(rows, split=splits, input=np.full(len(rows), reader.source.number, np.int32))
        if wanted:
            chosen = np.array([_is_wanted(name, wanted) for name in names], bool)[subsets.indices.to_numpy()]
            rows = rows.filter(chosen | _is_noise(rows))
        yield Read(rows, Tally(("subset", name) for name in names), done)


def _chunks(reader: Reader, part: Part, schema: pa.Schema) -> Iterator[Chunk]:
    for whole, items in itertools.groupby(reader.read(part), lambda item: isinstance(item, Chunk)):
        if whole:
            yield from items  # type: ignore[misc]
        else:
            for batch in batched(items, _ROWS_AT_ONCE):
                yield Chunk(table_of(batch, schema), batch[-1].get("done", 0.0))


def table_of(rows: list[Row], schema: pa.Schema) -> Rows:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct([*schema, ("subset", TEXT)])))


def _is_wanted(subset: str, wanted: Sequence[str]) -> bool:
    return any(names_subset(name, subset) for name in wanted)


def names_subset(name: str, subset: str) -> bool:
    """`--splits validation` means dev too, and `train` all of train-*; `train-clean-100` means only itself."""
    return name == subset or (arrival(name) == arrival(subset) and (name == TRAIN or arrival(name) != TRAIN))


def _is_noise(rows: Rows) -> np.ndarray:
    """Background noise is shared out among whichever splits there are, later."""
    return flags(rows["noise"]) if "noise" in rows.schema.names else np.zeros(len(rows), bool)


def admitted(rows: Rows, job: Job) -> tuple[Rows, Tally]:
    """The rows after `--holdout` and the job's first checks, and how many each split has."""
    if holdout := job.settings.holdout:
        names = sorted(holdout)
        draws = shares(hashes(job.holdout_keys(rows), f"holdout {job.settings.seed}"))
        places = np.searchsorted(np.cumsum([holdout[name] for name in names]), draws, side="right")
        carved = pa.array([*names, TRAIN], TEXT).take(places)
        rows = with_columns(
            rows, split=pc.if_else(equal(rows, "split", TRAIN) & ~_is_noise(rows), carved, rows["split"])
        )
    rows = job.admit(rows)
    counts = pc.value_counts(rows["split"].filter(~_is_noise(rows))).to_pylist()
    return rows, Tally({("read", count["values"]): count["counts"] for count in counts})
