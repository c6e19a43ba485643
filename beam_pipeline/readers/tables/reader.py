"""What the readers of audio tables and of text tables share."""

from collections.abc import Callable, Iterator, Mapping

from beam_pipeline.files import storage
from beam_pipeline.readers.base import TRANSLATION, Input, Reader, Section
from beam_pipeline.readers.tables import columns, folder, split_column
from beam_pipeline.readers.tables.base import Table
from beam_pipeline.readers.tables.delimited import Delimited
from beam_pipeline.rows.table import OTHER_COLUMN
from tpuprep.errors import TpuprepError

_SMALL_BYTES = 100_000


class TableReader(Reader):
    """A subclass opens its tables, chooses their columns, and hands each to `add_table`.

    `extra_columns` are the other columns that it gives by itself, and that a table therefore need not have.
    """

    extra_columns: tuple[str, ...] = ()

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self.tables: dict[str, Table] = {}
        self.columns: dict[str, dict[str, int]] = {}
        self._subsets: dict[str, str | None] = {}

    def add_table(
        self, table: Table, subset: str | None, picked: Mapping[str, int], is_time: Callable[[int], bool]
    ) -> None:
        """`picked` gives the column of each thing that is read. Unused columns of times or splits are noted."""
        self.tables[table.path], self._subsets[table.path] = table, subset
        self.columns[table.path] = used = dict(picked) | self._other_columns(table)
        self.rows_have_subsets |= "subset" in picked
        self.warnings += table.warnings
        if isinstance(table, Delimited):
            self.obeys = {*self.obeys, "separator", "quotes", "header"}
        for line in table.titles:
            self.unused.add("lines", f"{table.path}:{line}")
        meant = {*picked.values(), *(n for name, n in used.items() if name[len(OTHER_COLUMN) :] in self._kept)}
        for column in (column for column in range(table.width) if column not in meant):
            name = table.names[column] if table.names else f"column {column + 1}"
            if is_time(column) or split_column.speaks_of_splits(name):
                self.unused.add("columns", f"{name} in {table.path}")

    def add_alike(self, table: Table, subset: str | None, first: Table) -> None:
        """A table that has the columns of an earlier one."""
        self.tables[table.path], self._subsets[table.path] = table, subset
        self.columns[table.path] = self.columns[first.path]

    @property
    def _kept(self) -> Mapping[str, str]:
        return self.input.options.other_columns

    def _other_columns(self, table: Table) -> dict[str, int]:
        """The columns for `--keep` and `--row-fn`. Without a header they are called 1, 2 and so on."""
        found: dict[str, int] = {}
        if self.input.options.all_columns:
            table.look_for_columns(lambda _: table.width < 1000)
            found = {name: n for n, name in enumerate(table.names or map(str, range(1, table.width + 1))) if name}
            found = {name: column for name, column in found.items() if column not in table.clips}
        for name, option in self._kept.items():
            # The speaker comes from wherever the layout has it, and the user's function may make any column.
            may_be_absent = self.input.options.all_columns or (name == "speaker" and "speaker_column" in self.obeys)
            may_be_absent = may_be_absent or not option or name in self.extra_columns
            if not may_be_absent or columns.find(table, name):
                found[name] = columns.chosen(table, option, name)
                if found[name] in table.clips:
                    raise TpuprepError(f"{option} {name}: in {table.path} that is audio, and no text. Leave it out.")
                if name == TRANSLATION and not option:
                    self.translated_into = ""
        return {OTHER_COLUMN + name: column for name, column in found.items()}

    def uses(self, path: str) -> bool:
        return path in self.tables or storage.name_of(path) in (folder.SAVED_SPLITS, folder.SAVED_STATE)

    def sections(self) -> Iterator[Section]:
        for path, table in self.tables.items():
            yield from (
                Section(path, self._subsets[path], part, small=table.size < _SMALL_BYTES) for part in table.ranges()
            )
