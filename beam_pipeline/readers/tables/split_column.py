"""Which column of a table gives each row's split."""

from collections.abc import Collection

from beam_pipeline.readers import splits
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table, key_of, words_of
from beam_pipeline.settings.splits import can_name_split

NAMES = columns.keys("split splits data_split dataset_split split_name")
# These also name a topic or a source, so they are the split only where a value says so.
VAGUE_NAMES = columns.keys("subset set partition")
_FLAGS = ("train", "test", "dev", "val", "valid", "validation", "eval", "heldout", "holdout")


def speaks_of_splits(name: str) -> bool:
    """Whether a column of this name is worth a mention if it is not used: 'fold', 'split_v2', 'is_test'."""
    words = words_of(name)
    return (
        key_of(name) in NAMES + VAGUE_NAMES
        or any(word in ("split", "fold") for word in words)
        or key_of(name).removeprefix("is") in _FLAGS
    )


def by_name(table: Table, given: str | None, taken: Collection[int], vague_will_do: bool) -> int | None:
    """The column that the user named, or that is named for splits."""
    if given:
        return None if columns.is_off(given) else columns.chosen(table, "--split-column", given)
    found = [column for column in columns.named(table, NAMES) if column not in taken]
    if not found:
        vague = [column for column in columns.named(table, VAGUE_NAMES) if column not in taken]
        found = [column for column in vague if _has_a_split(table, column)] or (vague if vague_will_do else [])
    if len(found) > 1:
        raise columns.undecided(table, "the splits", "--split-column", found)
    return found[0] if found else None


def by_values(table: Table, free: Collection[int]) -> int | None:
    """A column of any name, or of none, that holds the names of splits."""
    found = []
    for column in free:
        cells = table.cells(column)
        few_names = len(set(cells)) <= 20 and all(map(can_name_split, cells))
        if few_names and 2 * sum(splits.starts_with_split(cell) for cell in cells) > len(cells):
            found.append(column)
    if len(found) > 1:
        raise columns.undecided(table, "the splits", "--split-column", found)
    return found[0] if found else None


def _has_a_split(table: Table, column: int) -> bool:
    seen: set[str] = set()
    for cell in table.all_cells(column):
        if cell not in seen and splits.subset_in(cell):
            return True
        if len(seen) < 1000:
            seen.add(cell)
    return False
