"""A table that lies among label folders, and labels their clips in another way."""

import re
import shlex
from collections.abc import Iterator

from beam_pipeline.files import storage
from beam_pipeline.readers.audio import roles
from beam_pipeline.readers.audio.paths import Resolver
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.tables import columns, is_note, open_table, split_column, table_stem
from beam_pipeline.readers.tables.base import Hints, Table
from tpuprep.errors import TpuprepError

_MOST_TABLES_IN_A_FOLDER = 100  # More than this are one for each clip.
_NO_LABEL = re.compile(
    r"(fold|part|batch|chunk|shard|session|disc|disk|cd|dir|folder)[ _-]?\d+|audios?|clips|wavs?|data", re.I
)


def refuse_other_labels(input: Input) -> None:
    """Stops if the labels could come from a table as well as from the folders, and would then be different."""
    resolver = Resolver(input.path, by_name=True)
    for path in _tables(input):
        try:
            hints = Hints(roles.HEADER_NAMES, names_clip=lambda cell: bool(resolver.search(cell)))
            table = open_table(path, input.options.tables, hints)
            evidence = _disagreement(table, resolver)
        except TpuprepError:  # It is no table of clips, and will be listed as unused.
            continue
        if evidence:
            raise TpuprepError(
                f"{input.path} can be labelled in two ways: {evidence}. To read the table, give "
                f"--input {shlex.quote(path)} --audio-root {shlex.quote(input.path)}. "
                "To take the folders' names, pass --format folders."
            )


def _tables(input: Input) -> Iterator[str]:
    for folder in input.tree.folders_with(table_stem, depth=2, nested=True):
        files = input.tree.visible(folder)[1]
        others = {name.rpartition(".")[0] for name in files if not table_stem(name)}
        names = [name for name in files if table_stem(name) and not is_note(name)]
        names = [name for name in names if table_stem(name) not in others]
        yield from (f"{folder}/{name}" for name in names if len(names) <= _MOST_TABLES_IN_A_FOLDER)


def _disagreement(table: Table, resolver: Resolver) -> str | None:
    found = [sum(bool(resolver.search(cell)) for cell in table.cells(n)[:20]) for n in range(min(table.width, 50))]
    if not max(found):
        return None
    audio = found.index(max(found))
    others = [column for column in range(table.width) if column != audio]
    named = [column for column in columns.named(table, roles.ROLES["label"].names) if column in others]
    unnamed = [n for n in others if not (table.names and roles.is_of_interest(table.names[n]))]
    unnamed = [n for n in unnamed if n != split_column.by_values(table, [n])]
    differences = [
        _difference(table, resolver, audio, column, bool(named), len(others) == 1) for column in named or unnamed
    ]
    # One label column that goes with the folders is enough. Among other columns, any may be the labels.
    return None if named and not all(differences) else next(filter(None, differences), None)


def _difference(table: Table, resolver: Resolver, audio: int, column: int, named: bool, alone: bool) -> str | None:
    """A clip whose cell shows that the column does not sort the clips as their folders do."""
    pairs: dict[tuple[str, str], str] = {}
    for rows, _ in table.read({"audio": audio, "label": column}):
        for cell, label in zip(rows["audio"].to_pylist(), rows["label"].to_pylist(), strict=True):
            if cell and label and (path := resolver.search(cell)):
                pairs.setdefault((storage.name_of(storage.parent_of(path)), label.strip()), path)
    folders, labels = {folder for folder, _ in pairs}, {label for _, label in pairs}
    unequal = [
        (folder, label, path) for (folder, label), path in pairs.items() if folder.casefold() != label.casefold()
    ]
    plainly_no_labels = all(map(_NO_LABEL.fullmatch, folders))
    likely_labels = named or (alone and not columns.is_numeric(table, column) and columns.holds_tags(table, column))
    if not unequal or not (plainly_no_labels or (likely_labels and not len(pairs) == len(folders) == len(labels))):
        return None
    folder, label, path = unequal[0]
    return f"{storage.name_of(path)} is in the folder {folder}, and {table.path} gives it {label[:40]!r}"
