"""A tar of samples, as WebDataset and WeNet have them. The members that share a key are a row, in any order.

`a.flac`, `a.txt` and `a.json` give the columns `key`, `audio`, `txt` and those of the JSON object.
"""

import collections
import contextlib
import copy
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import pyarrow as pa

from beam_pipeline.files import listing, storage, tars
from beam_pipeline.files.text import MOST_LINE_BYTES, WHOLE_FILE, Encodings, FileRange
from beam_pipeline.readers.splits import starts_with_split
from beam_pipeline.readers.tables import is_manifest, split_column
from beam_pipeline.readers.tables.base import SAMPLE_ROWS, Table, sample_row
from beam_pipeline.readers.tables.jsonl import BadLine, as_cell, parse_object
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT, RowBatch
from tpuprep.audio.containers import SUFFIXES
from tpuprep.errors import TpuprepError

_KEY, _AUDIO = "key", "audio"
_SIDECARS = (".txt", ".text", ".json", ".cls", ".transcript")
_NOT_TEXT = (".npy", ".npz", ".pt", ".pth", ".pyd", ".pkl", ".pickle", ".jpg", ".jpeg", ".png", ".msgpack", ".mp")
_OWN_NOTE = re.compile(r"(^|/)__[^/]*__($|/)")
_LOOKED_AT, _LOOKED_AT_IF_COMPRESSED = 4000, 200
_CLIPS_AT_ONCE, _ROWS_AT_ONCE = 32, 5000


class _Sample:
    """`cells` has the text of each field, and `clips` each audio field's slice, or None if the tar is compressed."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.cells: dict[str, Any] = {}
        self.clips: dict[str, str | None] = {}
        self.problem: str | None = None


class SampleShard(Table):
    """With several clips to a sample, or where only that pairs the members, a key ends at a name's first dot.

    `subsets` are those that the folders of its keys speak of.
    """

    kind = "tar"
    names: list[str]

    def __init__(self, path: str, encodings: Encodings, clips_in_a_sample: int) -> None:
        self.path, self.size, self._encodings = path, _size(path), encodings
        names = _first_names(path)
        self._by_first_dot = clips_in_a_sample > 1 or _alone(names, first_dot=True) < _alone(names, first_dot=False)
        samples = list(self._samples().values())
        clips = list(dict.fromkeys(name for sample in samples for name in sample.clips))
        if not clips:
            raise TpuprepError(f"{path} holds no audio. Give shards whose samples are like a.flac with a.txt.")
        self.names = list(dict.fromkeys([_KEY, *clips, *(name for sample in samples for name in sample.cells)]))
        self.subsets = {subset_of_key(sample.cells[_KEY]) for sample in samples}
        if all(re.match(r"\d+ \d+ ", sample.cells.get("txt") or "") for sample in samples):
            self.warnings = [f"Each text of {path} starts with two numbers, as TIMIT's do: remove them with --row-fn."]
        self.clips = dict.fromkeys(range(1, len(clips) + 1), 0)
        self.sample = [
            sample_row(None if name in clips else sample.cells.get(name) for name in self.names)
            for sample in samples[:SAMPLE_ROWS]
        ]

    def like(self, path: str) -> Self:
        """Another shard of the same corpus, which is not opened until it is read."""
        other = copy.copy(self)
        other.path = path
        return other

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        samples = self._samples()
        for name in {name for sample in samples.values() for name in sample.cells} - set(self.names):
            if split_column.speaks_of_splits(name):
                raise TpuprepError(
                    f"The samples of {self.path} have a {name}, and those of the first shard have none. "
                    "Give the two kinds of shard an --input each."
                )
        wanted = {self.names[column] for column in columns.values() if column in self.clips}
        is_compressed = any(sample.clips.get(name, "") is None for sample in samples.values() for name in wanted)
        found = (
            self._streamed(samples, wanted)
            if is_compressed
            else ((sample, sample.clips) for sample in samples.values())
        )
        done = 0
        while batch := list(itertools.islice(found, _CLIPS_AT_ONCE if is_compressed else _ROWS_AT_ONCE)):
            done += len(batch)
            yield RowBatch(self._rows(batch, columns), done / len(samples))

    def _rows(self, batch: list[tuple[_Sample, Mapping[str, Any]]], columns: Mapping[str, int]) -> pa.Table:
        def cell(sample: _Sample, name: str, may_be_list: bool) -> str | None:
            try:
                return as_cell(name, sample.cells.get(name), may_be_list)
            except BadLine as error:
                sample.problem = sample.problem or str(error)
                return None

        cells = {
            role: pa.array([clips.get(self.names[column]) for _, clips in batch])
            if column in self.clips
            else pa.array(
                [cell(sample, self.names[column], role.startswith(OTHER_COLUMN)) for sample, _ in batch], TEXT
            )
            for role, column in columns.items()
        }
        problems = pa.array([sample.problem for sample, _ in batch], TEXT)
        return pa.table({"line": [sample.line for sample, _ in batch], "problem": problems, **cells})

    def _samples(self) -> dict[str, _Sample]:
        """One pass, which keeps all but the audio."""
        samples: dict[str, _Sample] = {}
        met = set()
        for member in _members(self.path):
            key, field = _split(member.name, self._by_first_dot)
            sample = samples.setdefault(key, _Sample(len(samples) + 1))
            if (key, field) in met:
                sample.problem = f"the tar has more than one {field} for {key}"
            met.add((key, field))
            if listing.suffix_of(member.name) in SUFFIXES:
                sample.clips[field] = member.place and member.place.path
            elif listing.suffix_of(member.name) not in _NOT_TEXT and member.info.isfile():
                self._add_text(sample, field, member)
            sample.cells[_KEY] = key
        return samples

    def _add_text(self, sample: _Sample, field: str, member: tars.Member) -> None:
        try:
            if member.info.size > MOST_LINE_BYTES:
                raise BadLine("it is too large for a text")
            text = member.read().decode(self._encodings.of(self.path) or "utf-8-sig").strip()
            sample.cells |= parse_object(text) if listing.suffix_of(member.name) == ".json" else {field: text}
        except (BadLine, UnicodeError) as error:
            if listing.suffix_of(member.name) in _SIDECARS:  # Any other may well be no text.
                cause = (
                    f"it is not {error.encoding}; see --encoding" if isinstance(error, UnicodeDecodeError) else error
                )
                sample.problem = f"{member.name}: {cause}"

    def _streamed(self, samples: dict[str, _Sample], wanted: set[str]) -> Iterator[tuple[_Sample, Mapping[str, Any]]]:
        """A second pass, for the audio of a compressed tar. A sample goes as soon as it has all of its clips."""
        left, held = dict(samples), collections.defaultdict[str, dict[str, bytes]](dict)
        for member in _members(self.path):
            key, field = _split(member.name, self._by_first_dot)
            if key in left and field in wanted and listing.suffix_of(member.name) in SUFFIXES:
                held[key][field] = member.read() if member.info.isfile() else b""
                if held[key].keys() == wanted & left[key].clips.keys():
                    yield left.pop(key), held.pop(key)
        yield from ((sample, {}) for sample in left.values())


def subset_of_key(key: str) -> str | None:
    return next(filter(starts_with_split, key.split("/")[:-1]), None)


def is_shard(path: str, needs_labels: bool) -> bool:
    """Whether a tar holds samples, and is not a corpus that was packed whole, which is unpacked.

    Its first members are enough to rule that out. If they do not, all are looked at for a manifest. Clips in folders
    may have their labels from those, so for such a job only a `.cls` makes them samples.
    """
    with contextlib.suppress(TpuprepError):
        names = _first_names(path)
        clips = [name for name in names if listing.suffix_of(name) in SUFFIXES]
        others = [name for name in names if listing.suffix_of(name) in _SIDECARS]
        if needs_labels and "/" in "".join(clips) and not any(name.endswith(".cls") for name in others):
            return False
        if any(_are_paired(clips, others, first_dot) for first_dot in (False, True)):
            names = [member.name for member in _members(path)]
            keys = {_split(name, True)[0] for name in names if listing.suffix_of(name) in SUFFIXES}
            return not any(is_manifest(storage.name_of(name)) and _split(name, True)[0] not in keys for name in names)
    return False


def _are_paired(clips: list[str], others: list[str], first_dot: bool) -> bool:
    keys = collections.Counter(_split(name, first_dot)[0] for name in clips)
    paired = keys.keys() & {_split(name, first_dot)[0] for name in others}
    return 2 * len(paired) > len(keys) or (not others and set(keys.values()) == {2} and len(keys) > 1)


def _members(path: str) -> Iterator[tars.Member]:
    return (
        member
        for member in tars.members(path)
        if "." in storage.name_of(member.name) and not _OWN_NOTE.search(member.name)
    )


def _first_names(path: str) -> list[str]:
    names = []
    for member in _members(path):
        names.append(member.name)
        if len(names) >= (_LOOKED_AT if member.place else _LOOKED_AT_IF_COMPRESSED):
            break
    return names


def _split(name: str, first_dot: bool) -> tuple[str, str]:
    """A member's key and field. A clip's field has no suffix, so that a corpus may mix formats: a.src.wav is `src`."""
    base = storage.name_of(name)
    stem, _, field = base.partition(".") if first_dot else base.rpartition(".")
    if listing.suffix_of(name) in SUFFIXES:
        field = field.rpartition(".")[0] or _AUDIO
    return name[: len(name) - len(base)] + stem, field.lower()


def _alone(names: Iterable[str], first_dot: bool) -> int:
    """How many members have no other with their key, or share it with one of the same field."""
    parts = [_split(name, first_dot) for name in names]
    return list(collections.Counter(key for key, _ in parts).values()).count(1) + len(parts) - len(set(parts))


def _size(path: str) -> int:
    return entry.size if (entry := storage.stat(path)) else 0
