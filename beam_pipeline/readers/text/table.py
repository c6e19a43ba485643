"""Parallel text in a table: TSV, CSV, JSON, Parquet or TMX."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.readers.base import Input, Section
from beam_pipeline.readers.numbering import numbered
from beam_pipeline.readers.tables import columns, contents, folder, languages, open_table, split_column
from beam_pipeline.readers.tables.base import Hints, Table, key_of
from beam_pipeline.readers.tables.columns import keys
from beam_pipeline.readers.tables.reader import TableReader
from beam_pipeline.readers.tables.tmx import Tmx
from beam_pipeline.readers.text.base import Sides, TextReader
from beam_pipeline.rows.table import TEXT, RowBatch, text, with_columns
from tpuprep.errors import TpuprepError

_NAMES = {
    "source": keys("source src source_text src_text source_sentence input inputs input_text original"),
    "target": keys("target tgt trg target_text tgt_text target_sentence output targets translation reference"),
}
_HEADER_NAMES = languages.NAMES.union(*_NAMES.values(), keys("id split"))
_TEXT_NAMES = keys("text sentence")


class TextTable(TableReader, TextReader):
    name = "table"
    obeys = ("source_column", "target_column", "id_column", "split_column", "hub_config")

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        hints = Hints(_HEADER_NAMES, columns.given_keys(input.options.columns.values()))
        for path, subset in folder.table_files(input.tree, input.card).items():
            table = open_table(path, input.options.tables, hints)
            self.add_table(table, subset, picked := self._choose_columns(table), is_time=lambda _: False)
            for side in _NAMES:
                if isinstance(table, Tmx) and len(tags := table.merged_tags(picked[side])) > 1:
                    self.warnings.append(
                        f"The {side} of {path} mixes {' and '.join(tags)}: "
                        f"--{side}-column {tags[0]} takes only that one."
                    )

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return not input.target

    def describe(self) -> str:
        path, table = next(iter(self.tables.items()))
        picked, shown = (
            self.columns[path],
            {"source": "source", "target": "target", "subset": "split", "given_id": "id"},
        )
        used = [f"{word} {columns.listing(table, [picked[role]])}" for role, word in shown.items() if role in picked]
        return f"table ({table.kind}): {', '.join(used)}"

    def sides(self) -> Iterator[Sides]:
        for path, table in self.tables.items():
            pair = [self.columns[path][side] for side in _NAMES]
            spellings = [languages.spellings(table.names[column]) for column in pair if table.names]
            codes = tuple(names[0] for names in spellings) if all(spellings) else ()
            stated = table.names is not None or bool(self.input.options.columns.keys() & _NAMES.keys())
            yield Sides(path, table.cells(pair[0]), table.cells(pair[1]), codes, stated)

    def read(self, section: Section) -> Iterator[RowBatch]:
        for rows, done in self.tables[section.path].read(self.columns[section.path], section.part):
            reasons = pc.if_else(rows["problem"].is_valid(), text("malformed_row"), pa.scalar(None, TEXT))
            rows = numbered(with_columns(rows, reason=reasons, detail=rows["problem"]), self.input, section.path)
            if "subset" in rows.schema.names:
                rows = with_columns(rows, subset=rows["subset"].fill_null(""))
            if "given_id" in rows.schema.names:
                given_ids = pc.utf8_trim_whitespace(rows["given_id"]).fill_null("")
                rows = with_columns(rows, id=pc.if_else(pc.equal(given_ids, ""), rows["id"], given_ids))
            yield RowBatch(rows, done)

    def _choose_columns(self, table: Table) -> dict[str, int]:
        given = self.input.options.columns
        picked = {
            side: columns.chosen(table, f"--{side}-column", given[side], languages.spellings(given[side]))
            for side in _NAMES
            if side in given
        }
        if not columns.is_off(given.get("id", columns.NONE)):
            picked["given_id"] = columns.chosen(table, "--id-column", given["id"])
        if "split" not in given and not columns.named(table, split_column.NAMES):
            table.look_for_columns(split_column.speaks_of_splits)
        if (column := split_column.by_name(table, given.get("split"), picked.values(), False)) is not None:
            picked["subset"] = column
        named = [side for side in _NAMES if side not in picked and len(columns.named(table, _NAMES[side])) == 1]
        picked |= {side: columns.named(table, _NAMES[side])[0] for side in named}
        if picked.get("source", -1) == picked.get("target"):
            raise TpuprepError(
                f"{table.path}: the source and the target are one column. Give two of: {columns.listing(table)}."
            )
        free = [column for column in range(table.width) if column not in picked.values()]
        if isinstance(table, Tmx):  # Once pt-BR is a side, pt is not the other.
            free = [
                n for n in free if not any(table.names[column] in table.merged_tags(n) for column in picked.values())
            ]
        open_sides = [side for side in _NAMES if side not in picked]
        may_have_splits = "subset" not in picked and "split" not in given and len(free) > len(open_sides)
        if may_have_splits and (column := split_column.by_values(table, free)) is not None:
            picked["subset"] = column
            free.remove(column)
        if len(free) > len(open_sides):
            kept = [column for name in self.input.options.other_columns for column in columns.find(table, name)]
            free = [column for column in free if _holds_sentences(table, column) and column not in kept]
        for side in named:
            if len(free) > len(open_sides) and _has_a_rival(table, picked[side], free):
                raise columns.undecided(table, f"the {side}", f"--{side}-column")
        if open_sides and len(free) > len(open_sides) and table.names:
            free = [column for column in free if languages.spellings(table.names[column])] or free
        if open_sides and len(free) != len(open_sides):
            options = " and ".join(f"--{side}-column" for side in open_sides)
            raise columns.undecided(table, " and which ".join(f"the {side}" for side in open_sides), options)
        picked |= dict(zip(open_sides, free, strict=False))
        unused = [column for column in range(table.width) if column not in picked.values()]
        guessed = [side for side in _NAMES if side not in given]
        for side in guessed:
            contents.check_text(table, picked[side], unused, f"the {side}s", f"--{side}-column")
        if any(_holds_ids(table, picked[side]) for side in guessed):
            raise columns.undecided(table, "the source and which the target", "--source-column and --target-column")
        return picked


def _holds_sentences(table: Table, column: int) -> bool:
    """Not empty, not ids, scores or folds, and not Tatoeba's attribution."""
    name, cells = table.names[column] if table.names else "", table.cells(column)
    if name.strip().lower() == "id" or split_column.speaks_of_splits(name):
        return False
    if not cells:  # It may fill up further down.
        return bool(languages.spellings(name) and table.first_cells(column))
    return not (sum(cell.startswith("CC-BY") for cell in cells) > len(cells) / 2 or columns.is_numeric(table, column))


def _holds_ids(table: Table, column: int) -> bool:
    """A column of that name may hold Indonesian too."""
    is_named_so = table.names is not None and key_of(table.names[column]) in ("id", "index", "idx", "unnamed0", "")
    return is_named_so and all(" " not in cell and any(map(str.isdecimal, cell)) for cell in table.cells(column))


def _has_a_rival(table: Table, column: int, free: list[int]) -> bool:
    """Whether a column called `source` or `reference` may only say where a pair came from, as another has the text."""
    names, cells = table.names or [], table.cells(column)
    rivals = [other for other in free if not columns.holds_tags(table, other)]
    named = [n for n in rivals if languages.spellings(names[n]) or key_of(names[n]) in _TEXT_NAMES]
    one_word = all(len(cell.split()) == 1 and cell.isascii() for cell in cells)
    return bool(
        (rivals and (columns.holds_tags(table, column) or columns.is_numeric(table, column))) or (named and one_word)
    )
