"""A table's column of channels: which it is, how it counts them, and the channel that each row names."""

import dataclasses
import re
from collections.abc import Callable, Collection

from beam_pipeline.readers.audio.times import recording
from beam_pipeline.readers.base import ReadingOptions
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError

NAMES = columns.keys("channel channel_id channel_index channel_idx channel_selector audio_channel chan")
_SIDES = {"a": 1, "l": 1, "left": 1, "b": 2, "r": 2, "right": 2}
_ALL = ("", "average", "mix", "mono", "both", "all", "-1")
_TRIED = 20
_REMEDY = "Say which with --first-channel 0 or --first-channel 1, or pass --channel-column none to average them"


@dataclasses.dataclass(frozen=True)
class ChannelColumn:
    """`first` is the number that it gives a file's first channel, if that is known."""

    column: int
    first: int | None

    def of(self, cell: str | None, clip: str | bytes) -> Row:
        """A row's `channel`, or the reason for a reject. Beside a mono file, it only says where that was taken from."""
        written = _tidied(cell or "")
        if written in _ALL or recording(clip).channels == 1:
            return {}
        if written in _SIDES:
            return {"channel": _SIDES[written]}
        if _is_number(written) and self.first is None:
            detail = f"its channel is {written}, which may count from 0 or from 1. {_REMEDY}"
        elif _is_number(written) and int(written) >= (self.first or 0):
            return {"channel": int(written) + 1 - (self.first or 0)}
        else:
            detail = f"its channel is {written[:40]!r}, which is none of the file's"
        return {"reason": "no_channel", "detail": detail}


def choose_channels(
    table: Table, options: ReadingOptions, taken: Collection[int], clip_of: Callable[[list[str | None]], str]
) -> ChannelColumn | None:
    """`clip_of` gives the file of a row of the sample."""
    if columns.is_off(given := options.columns.get("channel")):
        return None
    if given:
        found = [columns.chosen(table, "--channel-column", given)]
    else:  # It may be a broadcaster's or a YouTuber's.
        found = [
            column for column in columns.named(table, NAMES) if column not in taken and _holds_channels(table, column)
        ]
    if len(found) > 1:
        raise columns.undecided(table, "the channels", "--channel-column (or none)", found)
    if not found or options.first_channel is not None:
        return ChannelColumn(found[0], options.first_channel) if found else None
    (column,) = found
    numbers = {int(cell) for cell in map(_tidied, table.all_cells(column)) if _is_number(cell)}
    if not numbers or 0 in numbers:
        return ChannelColumn(column, 0)
    rows = [row for row in table.sample if column < len(row) and _is_number(_tidied(row[column] or ""))]
    pairs = [(int(_tidied(row[column] or "")), recording(clip_of(row)).channels) for row in _some_of_each(rows, column)]
    if not (pairs := [(number, channels) for number, channels in pairs if channels > 1]):
        return ChannelColumn(column, None)
    # Counted from 0, no number reaches a file's count of channels. If all do, they may be just that count.
    if len({number < channels for number, channels in pairs}) == 2:
        return ChannelColumn(column, 1)
    raise TpuprepError(
        f"{table.path}: {columns.listing(table, found)} has only {' and '.join(map(str, sorted(numbers)[:4]))}, which "
        f"may count a file's channels from 0 or from 1. {_REMEDY}.",
        *columns.first_rows(table),
    )


def _some_of_each(rows: list[list[str | None]], column: int) -> list[list[str | None]]:
    return [*rows[:: len(rows) // _TRIED + 1], *{row[column]: row for row in rows}.values()]


def _holds_channels(table: Table, column: int) -> bool:
    cells = [_tidied(cell) for cell in table.first_cells(column)]
    return 2 * sum(_is_number(cell) or cell in _SIDES or cell in _ALL for cell in cells) >= max(len(cells), 1)


def _tidied(cell: str) -> str:
    """'Ch1', '[1]' and '1.0' -> '1'."""
    bare = cell.strip("[] \t").lower().removeprefix("channel").removeprefix("ch").strip(" _")
    return re.sub(r"[.,]0+(e\+0+)?$", "", bare)


def _is_number(written: str) -> bool:
    return written.isdecimal() and len(written) < 3
