"""Parallel text in a table: TSV, CSV, JSON Lines, Parquet or TMX."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.readers.base import Part, Reader, Source
from beam_pipeline.readers.table_files import table_files
from beam_pipeline.readers.text_rows import numbered
from beam_pipeline.rows import text, with_columns
from beam_pipeline.settings import TranslationSettings
from beam_pipeline.splits import is_usual
from beam_pipeline.tables import columns, languages, open_table
from beam_pipeline.tables.base import TEXT, Chunk, Hints, Table
from beam_pipeline.tables.columns import keys
from tpuprep.errors import TpuprepError

_NAMES = {
    "source": keys("source src source_text src_text source_sentence input inputs input_text original"),
    "target": keys("target tgt trg target_text tgt_text target_sentence output targets translation reference"),
}
_SUBSET = keys("split subset partition")


class TextTable(Reader):
    name = "table"

    def __init__(self, source: Source, settings: TranslationSettings) -> None:
        super().__init__(source, settings)
        known = languages.NAMES.union(*_NAMES.values(), keys("id"))
        hints = Hints(known, columns.given_keys(settings.source_column, settings.target_column))
        self._subsets = table_files(source.path)
        self._tables = {path: open_table(path, settings, hints) for path in self._subsets}
        self._columns = {path: self._pick(table) for path, table in self._tables.items()}

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return not source.target

    def describe(self) -> str:
        path, table = next(iter(self._tables.items()))
        used = ", ".join(f"{side} {columns.listing(table, [self._columns[path][side]])}" for side in _NAMES)
        return f"table ({table.kind}): {used}"

    def directions(self) -> dict[str, tuple[str, ...]]:
        """For each file whose columns are languages: the source's and the target's."""
        found = {}
        for path, table in self._tables.items():
            spellings = [languages.spellings(table.names[self._columns[path][side]]) for side in _NAMES if table.names]
            if spellings and all(spellings):
                found[path] = tuple(names[0] for names in spellings)
        return found

    def _pick(self, table: Table) -> dict[str, int]:
        picked = {}
        for side, names in _NAMES.items():
            if value := getattr(self.settings, f"{side}_column"):
                picked[side] = columns.chosen(table, f"--{side}-column", value, languages.spellings(value))
            elif len(found := columns.named(table, names)) == 1:
                picked[side] = found[0]
        if len(set(picked.values())) < len(picked):
            raise TpuprepError(
                f"{table.path}: the source and the target are one column. Give two of: {columns.listing(table)}."
            )
        subsets = [n for n in columns.named(table, _SUBSET) if all(map(is_usual, table.cells(n)))][:1]
        if open_sides := [side for side in _NAMES if side not in picked]:
            free = [n for n in range(table.width) if n not in (*picked.values(), *subsets)]
            if len(free) > len(open_sides):
                free = [n for n in free if _holds_sentences(table, n)]
            if len(free) > len(open_sides) and table.names:
                free = [n for n in free if languages.spellings(table.names[n])] or free
            if len(free) != len(open_sides):
                options = " and ".join(f"--{side}-column" for side in open_sides)
                raise columns.undecided(table, " and which ".join(f"the {side}" for side in open_sides), options)
            picked |= dict(zip(open_sides, free, strict=True))
        return picked | ({"subset": subsets[0]} if subsets else {})

    def parts(self) -> Iterator[Part]:
        for path, table in self._tables.items():
            yield from (Part(path, self._subsets[path], stretch) for stretch in table.stretches())

    def read(self, part: Part) -> Iterator[Chunk]:
        for rows, done in self._tables[part.path].read(self._columns[part.path], part.stretch):
            reasons = pc.if_else(rows["problem"].is_valid(), text("malformed_row"), pa.scalar(None, TEXT))
            rows = with_columns(rows, reason=reasons, detail=rows["problem"])
            yield Chunk(numbered(rows, self.source, part.path), done)


def _holds_sentences(table: Table, column: int) -> bool:
    """Not empty, not ids or scores, and not Tatoeba's attribution."""
    cells = table.cells(column)
    credit = sum(cell.startswith("CC-BY") for cell in cells) > len(cells) / 2
    named_id = table.names is not None and table.names[column].strip().lower() == "id" and table.width > 2
    return not (credit or named_id or columns.is_numeric(table, column))
