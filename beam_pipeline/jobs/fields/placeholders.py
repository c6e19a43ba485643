"""Cells that databases and spreadsheets write in place of a value, and columns that hold no text at all."""

import functools
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.readers.tables.contents import PRINTED_OBJECT
from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.findings import warn
from beam_pipeline.rows.table import TEXT, Rows, flags, reject
from tpuprep.errors import TpuprepError

# These are words of no language, so a row that has one is rejected.
_PLACEHOLDERS = pa.array(
    [
        r"__NULL__",
        r"__NONE__",
        r"__NA__",
        r"\N",
        r"<NULL>",
        r"<null>",
        r"(null)",
        r"[null]",
        r"[NULL]",
        r"<NA>",
        r"#N/A",
        r"#REF!",
        r"#VALUE!",
        r"#NAME?",
        r"#DIV/0!",
        r"#NULL!",
    ],
    TEXT,
)
# These may be meant, so they stay and are only counted.
_DOUBTFUL = pa.array(["null", "NULL", "nan", "NaN", "None", "N/A"], TEXT)
_LONGEST = 12

_NO_TEXT = {
    "decimal numbers": re.compile(r"[-+]?\d*[.,]\d+"),
    "numbers": re.compile(r"[-+]?\d*[.,]?\d+"),
    "paths": re.compile(r".*\.(txt|lab|json|textgrid|pkl|npy|wav|flac|mp3|ogg|opus|m4a)|[^\s/]*(/[^\s/]+){2,}", re.I),
}


def _among(rows: Rows, column: str, values: pa.Array) -> np.ndarray:
    found = flags(pc.less_equal(pc.binary_length(rows[column]), _LONGEST)).copy()
    if found.any():
        found[found] = flags(pc.is_in(pc.utf8_trim_whitespace(rows[column].filter(found)), values))
    return found


def reject_placeholders(rows: Rows, column: str) -> Rows:
    def detail(row: int) -> str:
        return f"the {column} is {rows[column][row]}, which stands for a missing value"

    return reject(rows, _among(rows, column, _PLACEHOLDERS), "placeholder", detail)


def warn_of_doubtful(rows: Rows, column: str) -> Rows:
    """Of the cells that may be placeholders, or printed objects."""
    starts = pc.binary_slice(rows[column].cast(pa.large_binary()), 0, 1)
    printed = flags(pc.is_in(starts, pa.array([b"[", b"{"], pa.large_binary()))).copy()
    if printed.any():
        printed[printed] = [bool(PRINTED_OBJECT.match(cell)) for cell in rows[column].filter(printed).to_pylist()]
    for chosen, guess, remedy in (
        (_among(rows, column, _DOUBTFUL), "stand for a missing value", "drop them"),
        (printed, "be a printed list or dict", "take what is meant out of them"),
    ):
        sentence = f"{{count}} may {guess}, such as {{example}}: they are kept as text, and --row-fn can {remedy}."
        rows = warn(rows, chosen, sentence, column, shown=functools.partial(_shown, rows, column))
    return rows


def count_not_text(sample: Rows, column: str, counts: IndexCounts) -> None:
    """Counts the cells that are numbers or paths."""
    cells = [cell.strip()[:300] for cell in sample[column].to_pylist()]
    for kind, pattern in _NO_TEXT.items():
        found = [row for row, cell in enumerate(cells) if pattern.fullmatch(cell)]
        counts.not_text.add(
            f"{column} is {kind}", *(_shown(sample, column, row) for row in found[:3]), count=len(found)
        )


def _shown(rows: Rows, column: str, row: int) -> str:
    return f"{rows[column][row].as_py()[:60]!r} at {rows['location'][row]}"


def no_text(counts: IndexCounts, column: str, sampled: int) -> tuple[str, bool] | None:
    """If nearly all of a column is numbers or paths: the evidence, and whether that can hardly be meant.

    Whole numbers can: there are corpora of spoken digits.
    """
    share = {kind: counts.not_text.counts[f"{column} is {kind}"] / max(sampled, 1) for kind in _NO_TEXT}
    for kind in (kind for kind in ("numbers", "paths") if share[kind] >= 0.9):
        evidence = f"Nearly all the {column}s are {kind}, such as {counts.not_text.of(f'{column} is {kind}')[0]}"
        return evidence, kind == "paths" or share["decimal numbers"] >= 0.5
    return None


def refuse_no_text(counts: IndexCounts, column: str, sampled: int, open_columns: Mapping[str, str]) -> None:
    """Stops if such a column can hardly be meant, and a reader has picked it by itself."""
    if (found := no_text(counts, column, sampled)) and found[1] and (option := open_columns.get(column)):
        of_files = " If those files hold the transcripts, call their column text_path." * (
            column == "transcript" and "are paths" in found[0]
        )
        raise TpuprepError(f"{found[0]}. Name the right column with {option}, which also lets this one pass.{of_files}")
