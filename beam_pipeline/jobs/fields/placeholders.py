"""Cells that databases and spreadsheets write in place of a value, and columns that hold no text at all."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.rows.counts import IndexCounts
from beam_pipeline.rows.table import TEXT, Rows, flags, reject
from tpuprep.errors import counted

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


def count_doubtful(rows: Rows, sample: Rows, column: str, counts: IndexCounts) -> None:
    """Counts the cells that may be placeholders and, in the sample, those that are numbers or paths."""
    doubtful = rows.filter(found) if (found := _among(rows, column, _DOUBTFUL)).any() else rows.slice(0, 0)
    counts.oddities.add(f"{column} is doubtful", *_shown(doubtful.slice(0, 3), column), count=len(doubtful))
    cells = [cell.strip()[:300] for cell in sample[column].to_pylist()]
    for kind, pattern in _NO_TEXT.items():
        found = np.array([bool(pattern.fullmatch(cell)) for cell in cells], bool)
        counts.oddities.add(
            f"{column} is {kind}", *_shown(sample.filter(found).slice(0, 3), column), count=int(found.sum())
        )


def _shown(rows: Rows, column: str) -> list[str]:
    return [f"{row[column][:60]!r} at {row['location']}" for row in rows.select([column, "location"]).to_pylist()]


def no_text(counts: IndexCounts, column: str, sampled: int) -> tuple[str, bool] | None:
    """If nearly all of a column is numbers or paths: the evidence, and whether that can hardly be meant.

    Whole numbers can: there are corpora of spoken digits.
    """
    share = {kind: counts.oddities.counts[f"{column} is {kind}"] / max(sampled, 1) for kind in _NO_TEXT}
    for kind in (kind for kind in ("numbers", "paths") if share[kind] >= 0.9):
        evidence = f"Nearly all the {column}s are {kind}, such as {counts.oddities.of(f'{column} is {kind}')[0]}"
        return evidence, kind == "paths" or share["decimal numbers"] >= 0.5
    return None


def doubtful_warning(counts: IndexCounts, column: str) -> list[str]:
    kind = f"{column} is doubtful"
    return [
        f"{counted(counts.oddities.counts[kind], column)} may stand for a missing value, such as {example}: "
        "they are kept as text, and --row-fn can drop them."
        for example in counts.oddities.of(kind)[:1]
    ]
