"""From what a reader gives to tables in a job's columns, with each row in its split."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files.ahead import batched
from beam_pipeline.readers import copied
from beam_pipeline.readers.base import Reader, Section
from beam_pipeline.readers.splits import arrival, is_asked_for
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT, Row, RowBatch, Rows, conformed, is_noise, reject, with_columns
from beam_pipeline.settings.splits import can_name_split, check_split_name
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.manifest import TRAIN

MOST_SPLITS = 1000
_ROWS_AT_ONCE = 10_000
_GROUPS_OF_SMALL_SECTIONS, _MOST_IN_A_GROUP = 32, 1000


class ReadRows(NamedTuple):
    """Rows in the job's columns, the corpus's own splits that were met, and the share of the section read so far."""

    rows: Rows
    subsets: Counter[str]
    done: float


@dataclasses.dataclass(frozen=True)
class RowReading:
    """How any reader's rows become the job's.

    Attributes:
        schema: The job's columns.
        wanted: The subsets that `--splits` asks for; none means all.
        blanked: The columns that the user has turned off.
        copied: A folder for the clips that come as bytes.
        edit: The user's own function, over rows that still have all their other columns.
    """

    schema: pa.Schema
    wanted: Sequence[str] = ()
    blanked: Sequence[str] = ()
    copied: str | None = None
    edit: Callable[[Rows], Rows] | None = None

    def read(self, reader: Reader, sections: Sequence[Section]) -> Iterator[ReadRows]:
        """The rows of these sections. Those of small ones come in one table, since each table has a fixed cost."""
        passed = [section for section in sections if self._is_unwanted(reader, section)]
        if passed:
            yield ReadRows(self.schema.empty_table(), Counter(section.subset or TRAIN for section in passed), 1.0)
        for rows, done in self._batches(
            reader, [section for section in sections if not self._is_unwanted(reader, section)]
        ):
            rows, subsets = self._in_splits(rows, reader)
            if self.edit and len(rows):
                rows = self.edit(rows)
            yield ReadRows(self.finished(rows), subsets, done)

    def finished(self, rows: Rows) -> Rows:
        """The rows with just the job's columns."""
        if OTHER_COLUMN + "speaker" in self.schema.names and OTHER_COLUMN + "speaker" not in rows.schema.names:
            rows = rows.append_column(OTHER_COLUMN + "speaker", rows["speaker"])
        return conformed(rows, self.schema)

    def tables_of(self, rows: Iterable[Row]) -> Iterator[RowBatch]:
        """Dicts as tables. A key that is none of the job's columns is one of the corpus's other columns."""
        clips = [name for name in self.schema.names if name.endswith("audio") and not name.startswith(OTHER_COLUMN)]
        for some in copied.in_batches(rows, _ROWS_AT_ONCE, clips, self.copied):
            yield RowBatch(self._table_of(some), some[-1].get("done", 0.0))

    def _table_of(self, rows: list[Row]) -> Rows:
        known = [*self.schema, pa.field("subset", TEXT), pa.field("section_subset", TEXT)]
        known = [field for field in known if not field.name.startswith(OTHER_COLUMN)]
        table = pa.Table.from_struct_array(pa.array(rows, pa.struct(known)))
        for key in sorted(set().union(*rows) - {*table.schema.names, "done"}):
            name = key if key.startswith(OTHER_COLUMN) else OTHER_COLUMN + key
            if self.edit or name in self.schema.names:
                values = [None if (value := row.get(key)) is None else str(value) for row in rows]
                table = table.append_column(name, pa.array(values, TEXT))
        return table

    def _is_unwanted(self, reader: Reader, section: Section) -> bool:
        known = section.subset and not (reader.rows_have_subsets and arrival(section.subset) == TRAIN)
        return bool(known and not self._is_wanted(section.subset or TRAIN))

    def _is_wanted(self, subset: str) -> bool:
        return not self.wanted or any(is_asked_for(name, subset) for name in self.wanted)

    def _batches(self, reader: Reader, sections: Sequence[Section]) -> Iterator[RowBatch]:
        def items() -> Iterator[Row | RowBatch]:
            for section in sections:
                for item in reader.read(section):
                    if isinstance(item, RowBatch):
                        subsets = pa.repeat(pa.scalar(section.subset, TEXT), len(item.rows))
                        yield item._replace(rows=item.rows.append_column("section_subset", subsets))
                    else:
                        yield item | {"section_subset": section.subset} if section.subset else item

        for are_tables, run in itertools.groupby(items(), lambda item: isinstance(item, RowBatch)):
            if not are_tables:
                yield from self.tables_of(run)  # type: ignore[arg-type]
            elif len(sections) == 1:
                yield from run  # type: ignore[misc]
            else:
                for some in batched(run, 100):
                    tables = [batch.rows for batch in some]  # type: ignore[union-attr]
                    yield RowBatch(pa.concat_tables(tables, promote_options="default").combine_chunks(), 1.0)

    def _in_splits(self, rows: Rows, reader: Reader) -> tuple[Rows, Counter[str]]:
        coded = _subsets(rows).dictionary_encode()
        subsets, places = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        job_fields = [field for field in self.schema if not field.name.startswith(OTHER_COLUMN)]
        others = [field for field in rows.schema if field.name.startswith(OTHER_COLUMN)]
        rows = conformed(
            rows.drop_columns([n for n in self.blanked if n in rows.schema.names]), pa.schema(job_fields + others)
        )
        names = [reader.input.split or arrival(subset) for subset in subsets]
        rows = with_columns(
            rows, split=pa.array(names, TEXT).take(places), input=np.full(len(rows), reader.input.number, np.int32)
        )
        if "" in subsets and not reader.input.split:
            detail = "its split is blank; fill it in, or pass --split-column none to train on every row"
            rows = reject(rows, places == subsets.index(""), "no_split", detail)
        wanted = [self._is_wanted(subset or TRAIN) for subset in subsets]
        for place, name in enumerate(names):
            if wanted[place] and (not can_name_split(name) or place == MOST_SPLITS):
                raise _bad_split(name, rows["location"][int(np.argmax(places == place))].as_py())
        if not all(wanted):
            rows = rows.filter(np.array(wanted)[places] | is_noise(rows))
        return rows, Counter(subset or TRAIN for subset in subsets)


def in_groups(sections: Iterable[Section]) -> Iterator[list[Section]]:
    """The pieces of work. Small sections are put together, so that thousands of folders cost no more than a few."""
    small = []
    for section in sections:
        if section.small:
            small.append(section)
        else:
            yield [section]
    yield from batched(small, min(len(small) // _GROUPS_OF_SMALL_SECTIONS + 1, _MOST_IN_A_GROUP))


def _subsets(rows: Rows) -> pa.Array:
    """Each row's subset, or '' where it is blank. If its file and its cell disagree, what is held out stays so."""
    outer = rows["section_subset"].combine_chunks()
    if "subset" not in rows.schema.names:
        return outer.fill_null(TRAIN)
    of_cells = pc.utf8_trim_whitespace(rows["subset"].combine_chunks())
    held_out = [name for name in outer.unique().drop_null().to_pylist() if arrival(name) != TRAIN]
    outer_wins = pc.or_(pc.is_in(outer, pa.array(held_out, TEXT)), pc.equal(of_cells, "").fill_null(True))
    return pc.coalesce(pc.if_else(outer_wins, outer, of_cells), of_cells).fill_null(TRAIN)


def _bad_split(name: str, location: str) -> TpuprepError:
    try:
        check_split_name(name, location)
        cause = f"{location}: {name!r} takes the corpus past the limit of {MOST_SPLITS:,} splits."
    except UsageError as error:
        cause = str(error)
    return TpuprepError(
        f"{cause} Rename it, leave it out with --splits or, if that column holds no splits, pass --split-column none."
    )
