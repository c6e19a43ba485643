"""Reading: from readers to tables of rows, each row in its split."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow.compute as pc

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import one_ahead
from beam_pipeline.readers.base import Reader, Section
from beam_pipeline.readers.rows import ReadRows, RowReading, in_groups
from beam_pipeline.rows.table import with_columns
from beam_pipeline.stages.base import Spread, Task


class ReadInputs(beam.PTransform):
    """Gives `ReadRows`. Each input is divided into sections, which the workers share."""

    def __init__(self, reading: RowReading, readers: Sequence[Reader], workspace: Workspace) -> None:
        super().__init__()
        self._reading, self._readers, self._workspace = reading, readers, workspace

    def expand(self, start: Any) -> beam.PCollection:
        return (
            start
            | "Inputs" >> beam.Create(range(len(self._readers)))
            | "ListSections" >> beam.ParDo(_ListSections(self._readers))
            | Spread()
            | "ReadSections" >> beam.ParDo(_ReadSections(self._reading, self._readers, self._workspace))
        )


class _ListSections(Task):
    def __init__(self, readers: Sequence[Reader]) -> None:
        self._readers = readers

    def run(self, number: int) -> Iterator[tuple[str, tuple[int, list[Section]]]]:
        for place, sections in enumerate(in_groups(self._readers[number].sections())):
            yield f"{number}/{place}", (number, sections)


class _ReadSections(Task):
    def __init__(self, reading: RowReading, readers: Sequence[Reader], workspace: Workspace) -> None:
        self._reading, self._readers, self._workspace = reading, readers, workspace

    def run(self, work: tuple[int, list[Section]]) -> Iterator[ReadRows]:
        reader = self._readers[work[0]]
        for read in one_ahead(self._reading.read(reader, work[1]), storage.is_remote(reader.input.path)):
            rows = read.rows
            for folder, archive in self._workspace.archives.items():
                rows = with_columns(rows, location=pc.replace_substring(rows["location"], folder, archive))
            self._workspace.report("read", len(rows))
            yield read._replace(rows=rows)
