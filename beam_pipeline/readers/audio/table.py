"""Any table of audio paths, with labels, transcripts or a second path. The named manifest layouts build on it."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping

from beam_pipeline.files import storage
from beam_pipeline.readers.audio import roles, times
from beam_pipeline.readers.audio.channels import ChannelColumn, choose_channels
from beam_pipeline.readers.audio.label_pattern import label_in_name
from beam_pipeline.readers.audio.paths import Resolver, below, find_resolver, leads_to_file
from beam_pipeline.readers.audio.time_checks import SampledSegments, cropped, refuse_unread_segments
from beam_pipeline.readers.audio.times import Times
from beam_pipeline.readers.base import EXCLUDED, Input, Section, rejected
from beam_pipeline.readers.tables import columns, folder, open_table
from beam_pipeline.readers.tables.base import Hints, Table, TableOptions, has_audio_suffix, key_of
from beam_pipeline.readers.tables.reader import TableReader
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.audio import OVERSHOOT_SECONDS
from tpuprep.errors import TpuprepError

_TEXT_FILE = re.compile(r".+\.(txt|lab)\s*", re.I)
_TRANSCRIPT_FILE, _SKIP, _CROP, _CHANNEL = "transcript_file", "skip", "crop", "channel"
_NOT_SET = ("", "0", "0.0", "false", "none", "null")


@dataclasses.dataclass(frozen=True)
class _Manifest:
    """How one table's cells are read.

    Attributes:
        inside: The roles whose clips the table itself holds.
        cut_already: Whether its times only say where each clip came from.
        crops: Whether a duration without a start ends the clip, as in NeMo.
    """

    resolvers: dict[str, Resolver]
    inside: tuple[str, ...] = ()
    times: Times | None = None
    cut_already: bool = False
    crops: bool = False
    channels: ChannelColumn | None = None


class AudioTable(TableReader):
    """`usual_columns` are a layout's own names for its columns, by role."""

    name = "table"
    usual_columns: Mapping[str, str] = {}

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        options = input.options
        self._root = input.path if storage.is_folder(input.path) else storage.parent_of(input.path)
        self.fields = options.row_keys[:1] if options.label_pattern else options.row_keys
        words = [role.word for role in (*(roles.ROLES[field] for field in self.fields), *roles.OPTIONAL_ROLES.values())]
        self.obeys = {"audio_root", "label_pattern", "hub_config", *(f"{word}_column" for word in (*words, "split"))}
        self._manifests: dict[str, _Manifest] = {}
        for path, subset in self.files().items():
            self.open(path, subset)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return not storage.is_folder(input.path) or folder.has_tables(input.tree, input.card)

    # A layout overrides some of these.

    def files(self) -> dict[str, str | None]:
        """Each table, with its subset."""
        return folder.table_files(self.input.tree, self.input.card)

    def table_options(self) -> TableOptions:
        """The user's options, with the layout's own in place of those that are left open."""
        return self.input.options.tables

    def with_defaults(self, **own: str) -> TableOptions:
        """For `table_options`."""
        options = self.input.options.tables
        return dataclasses.replace(options, **{n: value for n, value in own.items() if getattr(options, n) == "auto"})  # type: ignore[arg-type]

    def open_table(self, path: str, hints: Hints) -> Table:
        return open_table(path, self.table_options(), hints)

    def resolver(self, table: Table, column: int) -> Resolver:
        """How the paths in a column lead to files."""
        if column in table.clips:  # Its paths count only in a row that has no bytes.
            return Resolver(self.input.options.audio_root or storage.parent_of(table.path))
        return find_resolver(
            table.path, self.input, table.first_cells(column), functools.partial(table.all_cells, column)
        )

    def choose_columns(self, table: Table, given: dict[str, int]) -> dict[str, int]:
        """The column of each role, starting from those that the user named."""
        usual = {role: found[0] for role, name in self.usual_columns.items() if (found := columns.find(table, name))}
        return roles.choose_columns(table, self.input.options, self.fields, usual | given)

    def finish(self, row: Row, cells: Row, path: str) -> Row:
        """A layout's last word on a row of the table at `path`."""
        return row

    def open(self, path: str, subset: str | None) -> None:
        options = self.input.options
        names_clip = functools.partial(leads_to_file, path, self.input)
        hints = Hints(roles.HEADER_NAMES, columns.given_keys(options.columns.values()), names_clip)
        table = self.open_table(path, hints)
        table.look_for_columns(roles.is_of_interest)
        picked = self.choose_columns(table, roles.given_columns(table, options, self.fields))
        picked |= self._transcript_files(table, picked)
        paths = {role: n for role, n in picked.items() if role.endswith("audio") or role == _TRANSCRIPT_FILE}
        inside = tuple(role for role, column in paths.items() if column in table.clips)
        manifest = _Manifest({role: self.resolver(table, column) for role, column in paths.items()}, inside)
        picked |= {f"name of {role}": named for role in inside if (named := table.clips[picked[role]]) is not None}
        manifest = self._with_times(manifest, table, picked) if "audio" in picked else manifest
        picked |= manifest.times.columns if manifest.times else {}
        manifest = self._with_crops(manifest, table, picked) if "audio" in picked else manifest
        manifest = self._with_channels(manifest, table, picked) if "audio" in picked else manifest
        picked |= {_SKIP: marks[0]} if (marks := columns.named(table, roles.SKIP)) else {}
        self._manifests[path] = manifest
        pair = times.rising_pair(table, set(range(table.width)) - set(picked.values())) if not table.names else None

        def is_time(column: int) -> bool:
            name = table.names[column] if table.names else ""
            return column in (pair or ()) or times.speaks_of_time(name) or key_of(name) == "channel"

        self.add_table(table, subset, picked, is_time)

    def add_alike(self, table: Table, subset: str | None, first: Table) -> None:
        super().add_alike(table, subset, first)
        self._manifests[table.path] = self._manifests[first.path]

    def _transcript_files(self, table: Table, picked: dict[str, int]) -> dict[str, int]:
        """The column that names a file for each transcript, which serves where a row has no text of its own."""
        found = columns.named(table, roles.TRANSCRIPT_FILES) if "transcript" in picked else []
        if "transcript" in picked and not table.names and "text" not in self.input.options.columns:
            cells = table.cells(picked["transcript"])
            found = [picked["transcript"]] if cells and all(map(_TEXT_FILE.fullmatch, cells)) else []
        if picked.get("transcript") in found:
            return {_TRANSCRIPT_FILE: picked["transcript"]}
        some_lack_text = found and len(table.cells(picked["transcript"])) < len(table.sample)
        return {_TRANSCRIPT_FILE: found[0]} if some_lack_text and "text" not in self.input.options.columns else {}

    def _with_times(self, manifest: _Manifest, table: Table, picked: dict[str, int]) -> _Manifest:
        options = self.input.options
        self.obeys = {*self.obeys, "start_column"}
        if manifest.inside and not options.columns.keys() & times.ROLES:  # Such clips are cut, as a rule.
            return manifest
        if (found := times.choose_times(table, options, picked.values())) is None:
            if len(self.fields) > 1 and "start" not in options.columns:
                free = set(range(table.width)) - set(picked.values())
                refuse_unread_segments(table, picked["audio"], picked[self.fields[1]], free)
            return manifest
        self.obeys = {*self.obeys, "end_column", "duration_column", "time_unit"}
        if manifest.inside and "samples" in found.units.values():
            raise TpuprepError(f"{table.path} holds its audio, so times in samples cannot be read. Use --row-fn.")
        sampled = SampledSegments(table, found, picked["audio"], manifest.resolvers["audio"])
        if "start" not in options.columns and (origins := sampled.cut_already()):
            self.warnings.append(
                f"Each clip of {table.path} is just as long as its times say, so they tell where it was cut from, and "
                f"it is read whole: {columns.listing(table, found.columns.values())}."
            )
            return dataclasses.replace(manifest, times=origins, cut_already=True)
        sampled.check_unit()
        return dataclasses.replace(manifest, times=found)

    def _with_crops(self, manifest: _Manifest, table: Table, picked: dict[str, int]) -> _Manifest:
        """Adds NeMo's `duration` to `picked`, if the table is NeMo's and has no starts."""
        options, found = self.input.options, columns.named(table, ["duration"])
        is_off = any(columns.is_off(options.columns.get(role)) for role in ("start", "duration"))
        if manifest.times or is_off or not found or picked["audio"] not in columns.named(table, ["audiofilepath"]):
            return manifest
        picked[_CROP] = found[0]
        for row in (row for row in table.sample[:20] if len(row) > max(found[0], picked["audio"])):
            path = manifest.resolvers["audio"].locate(row[picked["audio"]] or "")
            if crop := cropped(row[found[0]], path):
                self.warnings.append(
                    f"{table.path} gives {path} a duration of {crop['duration']:g} s, and it lasts "
                    f"{times.recording(path).seconds:.6g} s. Such clips end there, as in NeMo: to read them whole, "
                    "pass --duration-column none."
                )
                break
        return dataclasses.replace(manifest, crops=True)

    def _with_channels(self, manifest: _Manifest, table: Table, picked: dict[str, int]) -> _Manifest:
        """Adds their column to `picked`, if there is one."""

        def clip_of(row: list[str | None]) -> str:
            written = row[picked["audio"]] if picked["audio"] < len(row) else None
            return manifest.resolvers["audio"].locate(written) if written else ""

        if not (found := choose_channels(table, self.input.options, picked.values(), clip_of)):
            return manifest
        self.obeys, picked[_CHANNEL] = {*self.obeys, "channel_column", "first_channel"}, found.column
        return dataclasses.replace(manifest, channels=found)

    def describe(self) -> str:
        path, table = next(iter(self.tables.items()))
        shown = {"subset": "split", "given_id": "id", _TRANSCRIPT_FILE: "transcript from the file in"}
        picked, manifest = self.columns[path], self._manifests[path]
        used = [
            f"{shown.get(role, role)} {columns.listing(table, [picked[role]])}"
            for role in (
                *self.fields,
                _TRANSCRIPT_FILE,
                "subset",
                _CHANNEL,
                *(() if manifest.cut_already else times.ROLES),
            )
            if role in picked and not (role == "transcript" and picked[role] == picked.get(_TRANSCRIPT_FILE))
        ]
        unit = f", in {manifest.times.units['start']}" if manifest.times and not manifest.cut_already else ""
        more = f"; {len(self.tables):,} tables" if len(self.tables) > 1 else ""
        return f"{self.name} ({table.kind}{more}): {', '.join(used)}{unit}"

    def sample_files(self) -> list[str]:
        return [
            resolve(cell)
            for path, manifest in self._manifests.items()
            for role, resolve in manifest.resolvers.items()
            if role not in manifest.inside
            for cell in self.tables[path].cells(self.columns[path][role])
        ]

    def read(self, section: Section) -> Iterator[Row]:
        before, manifest = 0.0, self._manifests[section.path]
        # A row may need a look at its files, and for a bucket many such looks are made at once.
        looks = (
            manifest.cut_already or manifest.crops or bool(manifest.channels) or _TRANSCRIPT_FILE in manifest.resolvers
        )
        looks |= any(resolver.suffix for resolver in manifest.resolvers.values())
        looks |= manifest.times is not None and "samples" in manifest.times.units.values()

        def one(cells: Row) -> Row:
            row = self.finish(self._row(manifest, section.path, cells), cells, section.path)
            if (mark := _stripped(cells, _SKIP) or "").lower() not in _NOT_SET:
                return row | {"reason": EXCLUDED, "detail": f"its _skipme is {mark[:60]}"}
            if manifest.crops and not row.get("reason"):
                row |= cropped(cells[_CROP], row["audio"])
            if manifest.channels and not row.get("reason"):
                row |= manifest.channels.of(cells[_CHANNEL], row["audio"])
            return row

        for rows, done in self.tables[section.path].read(self.columns[section.path], section.part):
            found = storage.each(one, rows.to_pylist(), looks and storage.is_remote(section.path))
            for number, row in enumerate(found, 1):
                row["done"] = before + (done - before) * number / len(rows)
                yield row
            before = done

    def _row(self, manifest: _Manifest, path: str, cells: Row) -> Row:
        line = cells["line"]
        row = {"id": f"{below(path, self._root)}:{line}", "location": f"{path}:{line}", "line": line}
        if "subset" in cells:
            row["subset"] = cells["subset"] or ""
        if cells["problem"]:
            return rejected(row, "malformed_row", cells["problem"])
        row |= {name: cell for name, cell in cells.items() if name in self.fields or name.startswith(OTHER_COLUMN)}
        row["speaker"] = _stripped(cells, "speaker")
        names = []
        for role in (role for role in self.fields if role.endswith("audio")):
            written = _stripped(cells, f"name of {role}" if role in manifest.inside else role)
            if role in manifest.inside and cells[role] is not None:
                names.append(storage.name_of(written) if written and written.startswith("/") else written or row["id"])
            elif written and (role not in manifest.inside or has_audio_suffix(written)):
                row[role] = manifest.resolvers[role].locate(written)
                names.append(self._clip_name(row[role], written, manifest.resolvers[role]))
            elif role in manifest.inside:
                return rejected(row | {"id": written or row["id"]}, "missing", "it has no audio")
            else:
                return rejected(row, "malformed_row", "the row names no audio file")
        name = names[0]
        if pattern := self.input.options.label_pattern:
            row |= label_in_name(pattern, name)
        if _TRANSCRIPT_FILE in cells and (
            cells["transcript"] == cells[_TRANSCRIPT_FILE] or not _stripped(cells, "transcript")
        ):
            row |= self._transcript(_stripped(cells, _TRANSCRIPT_FILE), manifest.resolvers[_TRANSCRIPT_FILE])
        if manifest.times and manifest.cut_already:
            row |= _unless_cut(manifest.times.span(cells, row["audio"]), row["audio"])
        elif manifest.times:
            row |= manifest.times.span(cells, "" if manifest.inside else row["audio"])
            if _stripped(cells, "start") and not _stripped(cells, "given_id"):
                # Its id is its line, which changes when rows are added above it. Its split must not.
                return row | {"holdout_key": f"{name}@{row.get('start') or 0:.3f}"}
        return row | {"id": _stripped(cells, "given_id") or name}

    def _clip_name(self, path: str, written: str, resolver: Resolver) -> str:
        """A clip's path below the input or, if it lies elsewhere, as it is written. Neither changes with a move."""
        root = self.input.options.audio_root or self._root
        if path.startswith(f"{root}/"):
            return below(path, root)
        relative = resolver.relative(written)
        return relative + path.rpartition(storage.name_of(relative))[2]

    def _transcript(self, written: str | None, resolver: Resolver) -> Row:
        if written is None:
            return {"transcript": None}
        if not storage.stat(path := resolver(written)):
            return {"transcript": None, "reason": "no_transcript", "detail": f"{path} does not exist"}
        return {"transcript": " ".join(text.strip() for _, text in self.input.text_file(path).numbered()).strip()}


def _stripped(cells: Row, role: str) -> str | None:
    return (cells.get(role) or "").strip() or None


def _unless_cut(span: Row, path: str) -> Row:
    """Nothing for a clip that is cut already, as the table's first ones are; otherwise the reason for a reject."""
    seconds = times.recording(path).seconds
    if seconds is None or not span.get("duration") or seconds <= span["duration"] + OVERSHOOT_SECONDS:
        return {}
    detail = (
        f"the table's other clips are cut already, but this file lasts {seconds:.6g} s and its segment "
        f"{span['duration']:.6g} s; to read every row as a segment, name the --start-column"
    )
    return {"reason": "bad_segment", "detail": detail}


def starts_with(input: Input, path: str, *words: str) -> bool:
    """Whether a table's start has all these words. An unreadable file is left for its reader to explain."""
    try:
        head = input.text_file(path).head[:2000].lower()
    except TpuprepError:
        return False
    return all(word in head for word in words)


def a_table_starts_with(input: Input, *words: str) -> bool:
    paths = [f"{input.path}/{name}" for name in folder.table_names(input.tree, input.path)] or [input.path]
    return any(starts_with(input, path, *words) for path in paths[:8])
