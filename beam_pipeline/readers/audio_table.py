"""Any table of audio paths, with labels, transcripts or a second path. The named manifest layouts build on it."""

import dataclasses
import math
import unicodedata
from collections.abc import Iterator
from typing import Any

from beam_pipeline import storage
from beam_pipeline.readers.base import Part, Reader, Source, rejected
from beam_pipeline.readers.label_folders import label_in_name
from beam_pipeline.readers.paths import Resolver, below
from beam_pipeline.readers.table_files import table_files, table_names
from beam_pipeline.rows import Row
from beam_pipeline.splits import check_split_name
from beam_pipeline.tables import columns, open_table
from beam_pipeline.tables.base import Hints, Table, names_audio
from beam_pipeline.tables.columns import keys
from beam_pipeline.tables.lines import TextFile
from tpuprep.errors import TpuprepError


@dataclasses.dataclass(frozen=True)
class Role:
    """A column that a job needs: the setting that names it, what it holds, and its usual names."""

    setting: str
    what: str
    names: tuple[str, ...]


_PATHS = "audio_filepath wav_filename file_name file_path audio_path wav_path audio_file path file audio wav clip"
_ROLES = {
    "audio": Role("audio_column", "the audio paths", keys(_PATHS)),
    "label": Role(
        "label_column", "the labels", keys("label class category keyword word command class_name label_name")
    ),
    "transcript": Role("text_column", "the transcripts", keys("text sentence transcript transcription txt words")),
    "source_audio": Role(
        "source_column", "the source audio", keys("source src source_audio src_audio source_path input")
    ),
    "target_audio": Role(
        "target_column", "the target audio", keys("target tgt target_audio tgt_audio target_path output")
    ),
}
_JOB_ROLES = {
    "keywords": ("audio", "label"),
    "asr": ("audio", "transcript"),
    "speech-pairs": ("source_audio", "target_audio"),
}
_OPTIONAL = {
    "own_id": keys("utt_id utterance_id utt key"),
    "speaker": keys("speaker speaker_id client_id spk spk_id"),
    "subset": keys("split subset set partition"),
    "start": keys("offset start start_time begin"),
    "duration": keys("duration"),
    "end": keys("end end_time stop"),
}
_TIMES = ("start", "duration", "end")


@dataclasses.dataclass(frozen=True)
class _Manifest:
    table: Table
    subset: str | None
    columns: dict[str, int]
    resolvers: dict[str, Resolver]
    segmented: bool


class AudioTable(Reader):
    name = "table"

    def __init__(self, source: Source, settings: Any) -> None:
        super().__init__(source, settings)
        self._root = source.path if storage.is_folder(source.path) else storage.parent_of(source.path)
        self._pattern = getattr(settings, "label_pattern", None)
        self._roles = _JOB_ROLES[settings.job][: 1 if self._pattern else 2]
        self._manifests = {path: self._open(path, subset) for path, subset in self.files().items()}

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return not storage.is_folder(source.path) or bool(table_names(source.path))

    def files(self) -> dict[str, str | None]:
        """Each table, with its subset."""
        return table_files(self.source.path)

    def table_settings(self) -> Any:
        """The user's settings, with whatever the layout fixes."""
        return self.settings

    def finish(self, row: Row, cells: Row) -> Row:
        """A layout's last word on a row."""
        return row

    def pick(self, table: Table) -> dict[str, int]:
        """The column of each role."""
        picked = {}
        for role in self._roles:
            if value := getattr(self.table_settings(), _ROLES[role].setting):
                picked[role] = columns.chosen(table, "--" + _ROLES[role].setting.replace("_", "-"), value)
        paths = [column for column in range(table.width) if any(map(names_audio, table.cells(column)))]
        extras = {role: found[0] for role, names in _OPTIONAL.items() if (found := columns.named(table, names))}
        for place, role in enumerate(self._roles):
            if role in picked:
                continue
            found = [column for column in columns.named(table, _ROLES[role].names) if column not in picked.values()]
            if role.endswith("audio") and len(found) != 1:
                free = [column for column in paths if column not in picked.values()]
                found = [column for column in found if column in free] or free
                found = found[:1] if len(found) == 2 and role == "source_audio" and place == len(picked) else found
            elif not found:
                found = [column for column in range(table.width) if column not in (*picked.values(), *extras.values())]
                found = [column for column in found if role == "label" or not columns.is_numeric(table, column)]
            if len(found) != 1:
                option = "--" + _ROLES[role].setting.replace("_", "-")
                raise columns.undecided(table, _ROLES[role].what, option)
            picked[role] = found[0]
        if "source_audio" in picked:
            extras = {role: column for role, column in extras.items() if role not in _TIMES}
        elif "start" not in extras and (column := table.expect("offset")) is not None:
            extras["start"] = column
        return {role: column for role, column in extras.items() if column not in picked.values()} | picked

    def _open(self, path: str, subset: str | None) -> _Manifest:
        known = {name for role in _ROLES.values() for name in role.names}
        given = columns.given_keys(*(getattr(self.table_settings(), _ROLES[role].setting) for role in self._roles))
        table = open_table(path, self.table_settings(), Hints(frozenset(known), given, audio=True))
        picked = self.pick(table)
        audio = [role for role in self._roles if role.endswith("audio")]
        resolvers = {role: Resolver.find(path, table.cells(picked[role])) for role in audio}
        return _Manifest(table, subset, picked, resolvers, "start" in picked and bool(table.cells(picked["start"])))

    def describe(self) -> str:
        first = next(iter(self._manifests.values()))
        used = ", ".join(f"{role} {columns.listing(first.table, [first.columns[role]])}" for role in self._roles)
        return f"{self.name} ({first.table.kind}): {used}"

    def sample_files(self) -> list[str]:
        return [
            resolve(cell)
            for manifest in self._manifests.values()
            for role, resolve in manifest.resolvers.items()
            for cell in manifest.table.cells(manifest.columns[role])
        ]

    def parts(self) -> Iterator[Part]:
        for path, manifest in self._manifests.items():
            yield from (Part(path, manifest.subset, stretch) for stretch in manifest.table.stretches())

    def read(self, part: Part) -> Iterator[Row]:
        manifest = self._manifests[part.path]
        before = 0.0
        for rows, done in manifest.table.read(manifest.columns, part.stretch):
            for number, cells in enumerate(rows.to_pylist(), 1):
                row = self.finish(self._row(manifest, part.path, cells), cells)
                row["done"] = before + (done - before) * number / len(rows)
                yield row
            before = done

    def _row(self, manifest: _Manifest, path: str, cells: Row) -> Row:
        line = cells["line"]
        row = {"id": f"{below(path, self._root)}:{line}", "location": f"{path}:{line}", "line": line}
        row["subset"] = manifest.subset or _stripped(cells, "subset")
        if row["subset"]:
            check_split_name(row["subset"], row["location"])
        if cells["problem"]:
            return rejected(row, "malformed_row", cells["problem"])
        row |= {role: cells[role] for role in self._roles} | {"speaker": _stripped(cells, "speaker")}
        for role, resolve in manifest.resolvers.items():
            if not _stripped(cells, role):
                return rejected(row, "malformed_row", "the row names no audio file")
            row[role] = resolve(cells[role])
        name = below(row[self._roles[0]], self._root)
        if self._pattern:
            row |= label_in_name(self._pattern, name)
        # Without an offset, a duration is only a rounded note of the file's length.
        if manifest.segmented or _stripped(cells, "start"):
            row |= span_columns(*(_stripped(cells, role) for role in _TIMES))
            name = row["id"] if _stripped(cells, "start") else name
        return row | {"id": _stripped(cells, "own_id") or name}


def _stripped(cells: Row, role: str) -> str | None:
    return (cells.get(role) or "").strip() or None


def span_columns(start: str | None, duration: str | None, end: str | None) -> Row:
    """A segment's `start` and `duration` from the times as written, or the reason for a reject."""
    try:
        first, length, last = (
            None if text is None else float(unicodedata.normalize("NFKC", text).replace(",", "."))
            for text in (start, duration, end)
        )
        first = first or 0.0
        if length is None and last is not None and last != -1:
            length = last - first
        if not math.isfinite(first + (length or 0)) or first < 0 or (length is not None and length <= 0):
            raise ValueError
    except ValueError:
        times = ", ".join(repr(text) for text in (start, duration, end) if text is not None)
        return {"reason": "bad_segment", "detail": f"the times {times} are no span in seconds"}
    return {"start": first, "duration": length}


def header_has(path: str, *names: str) -> bool:
    """Whether a table starts with all these names. An unreadable file is left for its reader to explain."""
    try:
        head = TextFile.open(path, "latin-1").head[:2000].lower()
    except TpuprepError:
        return False
    return all(name in head for name in names)


def first_table_has(source: Source, *names: str) -> bool:
    paths = [f"{source.path}/{name}" for name in table_names(source.path)] or [source.path]
    return any(header_has(path, *names) for path in paths[:8])
