"""The catalog's columns, and the way from rows to its tables and back. docs/catalog.md describes them.

A row is an example. The catalog has a line for each input in it, under the names that a user would look for.
"""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.base import Field
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.windows import OF_A_SEGMENT, as_members
from beam_pipeline.rows.content import FORM, PROMPT, WORDING, combined
from beam_pipeline.rows.fates import CHANGE_COLUMNS
from beam_pipeline.rows.findings import MEASURED, OF_RECORD, WARNING, findings_of
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.scores import HEARD, score_columns
from beam_pipeline.rows.table import (
    HELD,
    MEMBER_DETAILS,
    MEMBERS,
    OTHER_COLUMN,
    TEXT,
    Rows,
    conformed,
    members_of,
    numbers,
    present,
    with_cells,
    with_columns,
)
from transforms.whisper_labels import PREVIOUS, TIMES

RECORD_COLUMNS = {
    "shard": TEXT,
    "record": pa.int64(),  # Its number in the shard.
    "index": pa.int64(),  # Its number in the split, as the loader counts.
    "place_in_record": pa.int32(),  # With --pack, a record has several.
    "pairs_in_record": pa.int32(),
    OF_RECORD: TEXT,
}
DROPPED = "dropped"  # Of a reject: a filter has dropped it, so an append does not judge it again.
ANY_TEXT = "any_text"  # Of a tombstone: its audio stays out, whatever its text becomes.
SEGMENT = "segment"  # The place of an input in its window.

_OF_LEFT_OUT = ("reason", "detail", DROPPED, ANY_TEXT)
_ONLY_ON_THE_WAY = (
    "needed",
    "holdout_key",
    "length",
    "tokens",
    "gap",
    "silence_before",
    "window_text",
    PREVIOUS,
    TIMES,
)
_FIRST = ("id", "split", "location", "speaker", "language", "audio", "source_audio", "target_audio", "start", "seconds")
_OF_A_WINDOW = {"example_id": "id", "example_seconds": "seconds", "example_duration": "duration"}
_KEPT_TYPES = {"int": pa.int64(), "float": pa.float64()}


def path_hashes(rows: Rows, clip: ClipField) -> np.ndarray:
    """A tombstone has only this of its path. Audio that came as bytes has none, and goes by those."""
    kept = numbers(rows, _path_hash(clip))
    others = np.where(kept > 0, kept, combined(numbers(rows, clip.reader.digest_column), numbers(rows, WORDING)))
    return np.where(present(rows, clip.path_column), hashes(rows[clip.path_column]), others)


def _path_hash(clip: ClipField) -> str:
    return f"{clip.options.prefix}path_hash"


@dataclasses.dataclass(frozen=True)
class CatalogFormat:
    """`columns` are those that a row has in the catalog, and `kept` the kind of each column of `--keep`."""

    identity: Identity
    columns: Mapping[str, pa.DataType]
    kept: Mapping[str, str]
    held_columns: Mapping[str, pa.DataType]  # What a row of a run that changes a dataset has, but for any arrays.

    @classmethod
    def of(
        cls, schema: pa.Schema, fields: Sequence[Field], kept: Mapping[str, str], has_scores: bool
    ) -> "CatalogFormat":
        identity = Identity.of(fields)
        if has_scores:  # Like any measure, a score lasts as long as its record does.
            identity = dataclasses.replace(
                identity, measures={**identity.measures, **score_columns(bool(identity.clips))}
            )
        every = {field.name: field.type for field in schema if not pa.types.is_fixed_size_list(field.type)}
        every |= {**identity.measures, **RECORD_COLUMNS, "batch": pa.int32(), FORM: pa.uint64()}
        every |= {PROMPT: pa.uint64()} if PREVIOUS in every else {}
        every |= dict.fromkeys(map(_path_hash, identity.clips), pa.uint64()) | dict.fromkeys(
            (DROPPED, ANY_TEXT), pa.bool_()
        )
        unkept = [
            name for name in every if name.startswith(OTHER_COLUMN) and name.removeprefix(OTHER_COLUMN) not in kept
        ]
        columns = {name: kind for name, kind in every.items() if name not in (*_ONLY_ON_THE_WAY, *unkept)}
        return cls(identity, columns, kept, every | CHANGE_COLUMNS)

    def table_of(self, rows: Rows, left_out: bool = False) -> pa.Table:
        """Rejects and tombstones are `left_out`, and have a few more columns."""
        return self.numbered_table_of(rows, left_out)[0]

    def numbered_table_of(self, rows: Rows, left_out: bool) -> tuple[pa.Table, np.ndarray]:
        """The same, and the number of the row that each of its lines comes from."""
        rows, places = conformed(rows, pa.schema(self.columns)), np.arange(len(rows))
        table = {self._names[name]: rows[name] for name in self.columns} | {"findings": _kinds_of_findings(rows)}
        table |= {self._names[OTHER_COLUMN + name]: self.kept_column(rows, name) for name in self.kept}
        table.setdefault("language", pa.nulls(len(rows), TEXT))
        if self.identity.clips:
            seconds = rows[sound.column(self.identity.clips[0].options.prefix, "seconds")]
            table["seconds"] = pc.coalesce(seconds, rows["duration"])
        lines = pa.table(table)
        if MEMBERS in self.columns:
            lines, places = _with_a_line_for_each_segment(lines)
        unwanted = {
            MEMBERS,
            MEMBER_DETAILS,
            *([] if left_out else [*_OF_LEFT_OUT, *map(_path_hash, self.identity.clips)]),
        }
        first = [*_FIRST, *self.identity.wording, *(self._names[OTHER_COLUMN + name] for name in self.kept)]
        first += ["score", HEARD, "findings"]
        names = dict.fromkeys([*(name for name in first if name in lines.schema.names), *lines.schema.names])
        return lines.select([name for name in names if name not in unwanted]), places

    def kept_column(self, rows: Rows, name: str) -> pa.ChunkedArray:
        """In its own type. A row has a number as text."""
        return rows[OTHER_COLUMN + name].cast(_KEPT_TYPES.get(self.kept[name], TEXT))

    def rows_of(self, table: pa.Table) -> Rows:
        """A whole file of the catalog as held rows."""
        if MEMBERS in self.columns:
            table = _with_windows_joined(table)
        columns = {name: table[public] for name, public in self._names.items() if public in table.schema.names}
        return conformed(pa.table(columns | {HELD: np.ones(len(table), bool)}), pa.schema(self.held_columns))

    def tombstones(self, rows: Rows) -> Rows:
        """Just the hashes, times and split by which these rows are known again."""
        hashed = {}
        for clip in self.identity.clips:
            hashed[clip.reader.digest_column] = self.identity.digests(rows, clip)
            hashed[_path_hash(clip)] = path_hashes(rows, clip)
        lasting = {"split", "reason", "start", "duration", "window", ANY_TEXT, HELD, MEMBERS, MEMBER_DETAILS}
        lasting |= {name for clip in self.identity.clips for name in clip.reader.taken_columns}
        rows = with_columns(rows, **hashed)
        if MEMBERS in self.columns:
            blank = dict.fromkeys(("id", "location", "speaker", "transcript", "line"))
            scrubbed = iter(as_members([member | blank for member in members]) for members in members_of(rows))
            cells = [next(scrubbed) if joined else {} for joined in present(rows, MEMBERS)]
            rows = with_columns(rows, **{name: [cell.get(name) for cell in cells] for name in OF_A_SEGMENT})
        names = [name for name in rows.schema.names if name in lasting or name.endswith("hash")]
        return conformed(rows.select([name for name in names if not name.startswith(OTHER_COLUMN)]), rows.schema)

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        """The catalog's name for each column. A kept one whose own name is taken is kept_NAME."""
        names = {name: name.removeprefix(MEASURED) for name in self.columns if not name.startswith(OTHER_COLUMN)}
        names |= {
            name: names[name].replace("hash", "sound_hash")
            for clip in self.identity.clips
            if (name := sound.column(clip.options.prefix, "hash"))
        }
        taken = {*names.values(), *_OF_A_WINDOW, SEGMENT, "findings", "language", "seconds", "score", HEARD}
        return names | {OTHER_COLUMN + name: f"kept_{name}" if name.lower() in taken else name for name in self.kept}


def _kinds_of_findings(rows: Rows) -> pa.Array:
    kinds = collections.defaultdict[int, list[str]](list)
    for row, finding in findings_of(rows):
        if finding.kind != WARNING:
            kinds[row].append(finding.kind)
    ends = np.zeros(len(rows) + 1, np.int32)
    ends[[row + 1 for row in kinds]] = list(map(len, kinds.values()))
    values = pa.array([kind for row in sorted(kinds) for kind in kinds[row]], pa.string())
    return pa.ListArray.from_arrays(np.cumsum(ends, dtype=np.int32), values)


def _with_a_line_for_each_segment(windows: pa.Table) -> tuple[pa.Table, np.ndarray]:
    joined, members, sizes = present(windows, MEMBERS), members_of(windows), np.ones(len(windows), int)
    sizes[joined] = list(map(len, members))
    for name, segments in zip(windows["id"].filter(joined).to_pylist(), members, strict=True):
        # Whatever has made the window's id unique does the same for those of its segments.
        prefix = name and name.removesuffix(segments[0]["id"])
        segments[:] = [segment | {"id": name and prefix + segment["id"]} for segment in segments]
    places = np.repeat(np.arange(len(windows)), sizes)
    lines = with_columns(windows, **{name: windows[column] for name, column in _OF_A_WINDOW.items()}).take(places)
    lines = with_columns(lines, **{SEGMENT: np.arange(len(lines)) - (np.cumsum(sizes) - sizes)[places]})
    segments_in_order = (segment for segments in members for segment in segments)
    cells = [next(segments_in_order) if is_member else {} for is_member in joined[places]]
    columns = {name: [cell.get(name) for cell in cells] for names in OF_A_SEGMENT.values() for name in names}
    return with_cells(lines, joined[places], **columns, seconds=columns["duration"]), places


def _with_windows_joined(lines: pa.Table) -> pa.Table:
    firsts = np.flatnonzero(numbers(lines, SEGMENT) == 0)
    listed = lines.select([name for names in OF_A_SEGMENT.values() for name in names]).to_pylist()
    windows = [listed[first:end] for first, end in zip(firsts, [*firsts[1:], len(lines)], strict=False)]
    cells = [as_members(segments) if len(segments) > 1 else {} for segments in windows]
    texts = [segments[0]["id"] and "\n".join(segment["transcript"] for segment in segments) for segments in windows]
    speakers = [{segment["speaker"] for segment in segments} for segments in windows]
    rows = lines.take(firsts)
    return with_columns(
        rows,
        **{column: rows[name] for name, column in _OF_A_WINDOW.items()},
        **{name: pa.array([cell.get(name) for cell in cells], TEXT) for name in OF_A_SEGMENT},
        transcript=texts,
        speaker=[next(iter(names)) if len(names) == 1 else None for names in speakers],
    )
