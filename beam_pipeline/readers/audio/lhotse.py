"""Lhotse's manifests: recordings with supervisions, cuts, or the cuts and tars of Shar. A supervision is an example."""

import contextlib
import functools
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from beam_pipeline.files import listing, storage, tars
from beam_pipeline.files.text import WHOLE_FILE, FileRange
from beam_pipeline.readers.audio.kaldi_commands import conversion_in
from beam_pipeline.readers.audio.paths import Resolver, below, find_resolver
from beam_pipeline.readers.audio.times import segment
from beam_pipeline.readers.base import Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits, subset_in, subsets_of_shards
from beam_pipeline.readers.tables.jsonl import JsonLines
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from tpuprep.audio import ROUNDING_SECONDS
from tpuprep.audio.containers import SUFFIXES
from tpuprep.errors import TpuprepError

Item = dict[str, Any]

_NAME = re.compile(r"(.*?)(?<![a-z])(cuts?|recordings|supervisions)(?![a-z])(.*)\.jsonl?(\.gz)?", re.I)
_CUT = re.compile(r'"(supervisions|tracks)"\s*:\s*\[')
_SHAR = re.compile(r"cuts(\.\d+|)\.jsonl(\.gz)?")
_SIMPLE_CUTS = ("MonoCut", "MultiCut", "Cut")
_TEXTS = {"id": "id", "transcript": "text", "speaker": "speaker"}
_IN_TAR = object()  # The type of the source that stands for a cut's member of a tar. No manifest can have it.
_REMEDY = "have Lhotse save its audio first"


class _Unusable(Exception):
    """Its arguments are a reject's reason and detail."""


class _Manifest(NamedTuple):
    """Cuts or supervisions. `recordings` go with the second, and `tar` with Shar's cuts."""

    items: JsonLines
    subset: str | None
    resolver: Resolver
    recordings: JsonLines | None
    tar: str | None


def _kind(path: str) -> str:
    match = _NAME.fullmatch(storage.name_of(path))
    return match[2].lower().removesuffix("s") if match else ""


def _partner(path: str, kind: str) -> str:
    """The file of the same split that has the recordings, or the supervisions."""
    match = _NAME.fullmatch(name := storage.name_of(path))
    assert match is not None
    return f"{storage.parent_of(path)}/{name[: match.start(2)]}{kind}{name[match.end(2) :]}"


def _split_name(before: str, after: str, every: Iterable[tuple[str, str]]) -> str:
    """Of what stands before and after `cuts` in a file's name, the part that tells the splits apart."""
    is_before = not subset_in(after) and (not after or any(subset_in(other) for other, _ in every))
    return before if is_before else after


def _manifests(input: Input, depth: int = 100) -> Iterator[str]:
    """A folder's cuts count only if it has no supervisions with recordings, since they were made from those."""
    if not storage.is_folder(input.path):
        yield _partner(input.path, "supervisions") if _kind(input.path) == "recording" else input.path
        return
    for folder in input.tree.folders_with(_kind, depth, nested=True):
        paths = [f"{folder}/{name}" for name in input.tree.visible(folder)[1]]
        whole = [path for path in paths if _kind(path) == "supervision" and _partner(path, "recordings") in paths]
        yield from whole or (path for path in paths if _kind(path) == "cut")


class Lhotse(Reader):
    name = "lhotse"
    obeys = ("audio_root",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        if not (paths := list(_manifests(input))):
            raise TpuprepError(f"{input.path} has no cuts, and no recordings with supervisions. Give one manifest.")
        self._root = input.path if storage.is_folder(input.path) else storage.parent_of(input.path)
        matches = {path: _NAME.fullmatch(storage.name_of(path)) for path in paths if self._root == input.path}
        parts = {path: (match[1].strip("._-"), match[3].strip("._-")) for path, match in matches.items() if match}
        subsets = subsets_of_shards({path: _split_name(*both, parts.values()) for path, both in parts.items()})
        splits = FolderSplits(input.tree)
        self._sample: list[str] = []
        self._manifests = {
            path: self._open(path, splits.of(storage.parent_of(path), subsets.get(path))) for path in paths
        }

    @classmethod
    def recognises(cls, input: Input) -> bool:
        path = next(_manifests(input, 2), "")
        if not (re.search(r"\.jsonl?(\.gz)?$", path) and storage.stat(path)):
            return False
        head = input.text_file(path).head
        return (
            '"recording_id"' in head and '"start"' in head if _kind(path) == "supervision" else bool(_CUT.search(head))
        )

    def _open(self, path: str, subset: str | None) -> _Manifest:
        items, recordings, tar = JsonLines(self.input.text_file(path), 3), None, None
        if _kind(path) == "supervision":
            recordings = JsonLines(self.input.text_file(_partner(path, "recordings")), 3)
        elif shar := _SHAR.fullmatch(storage.name_of(path)):
            tar = f"{storage.parent_of(path)}/recording{shar[1]}.tar"
            tar = tar if storage.stat(tar) else None
        found = (item.get("recording", item) for _, item in itertools.islice(_items(recordings or items), 100) if item)
        sources = (
            source for recording in found if isinstance(recording, dict) for source in recording.get("sources") or ()
        )
        files = [
            str(source.get("source")) for source in sources if isinstance(source, dict) and source.get("type") == "file"
        ]
        resolver = find_resolver(path, self.input, [] if tar else files)
        self._sample = [*self._sample, *map(resolver, [] if tar else files)][:1000]
        return _Manifest(items, subset, resolver, recordings, tar)

    def sample_files(self) -> list[str]:
        return self._sample

    def uses(self, path: str) -> bool:
        manifests = self._manifests.values()
        return path in self._manifests or any(path in (m.tar, m.recordings and m.recordings.path) for m in manifests)

    def sections(self) -> Iterator[Section]:
        for path, manifest in self._manifests.items():
            parts = [WHOLE_FILE] if manifest.recordings or manifest.tar else manifest.items.ranges()
            yield from (Section(path, manifest.subset, part) for part in parts)

    def read(self, section: Section) -> Iterator[Row]:
        manifest = self._manifests[section.path]
        if manifest.recordings:
            recordings = {item.get("id"): item for _, item in _items(manifest.recordings) if item}
            rows_of = _supervised(recordings, manifest.resolver)
        else:
            rows_of = _cut_up(manifest.resolver, _shar_clips(manifest.tar) if manifest.tar else None)
        for line, item in _items(manifest.items, section.part):
            place = {
                "id": f"{below(section.path, self._root)}:{line}",
                "location": f"{section.path}:{line}",
                "line": line,
            }
            try:
                rows = enumerate(rows_of(item))
                yield from [place | row for n, row in rows if not self._is_elsewhere(item, n, section.path, line)]
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else "it is not as Lhotse writes it"
                yield rejected(place, "malformed_row", cause if item else "the line is no JSON object")

    def _is_elsewhere(self, cut: Item, number: int, path: str, line: int) -> bool:
        """Whether a supervision is only a neighbour here, and fits another cut better.

        `trim_to_supervisions` gives each its own cut, which also lists all those that overlap it.
        """
        if len(cut.get("supervisions") or ()) < 2 or cut.get("type", "MonoCut") not in _SIMPLE_CUTS:
            return False
        key = _key(cut["supervisions"][number], self._manifests[path].subset)
        return self._best_cuts[key][1:] != (path, line)

    @functools.cached_property
    def _best_cuts(self) -> dict[int, tuple[float, str, int]]:
        """For each supervision, how badly it fits its best cut, and where that is. Few corpora need this pass."""
        best: dict[int, tuple[float, str, int]] = {}
        for path, manifest in self._manifests.items():
            for line, cut in _items(manifest.items):
                with contextlib.suppress(KeyError, TypeError, AttributeError):  # It is rejected when it is read.
                    for supervision in cut["supervisions"]:
                        key, place = _key(supervision, manifest.subset), (_misfit(supervision, cut), path, line)
                        best[key] = min(best.get(key, place), place)
        return best


def _key(supervision: Item, subset: str | None) -> int:
    names = ("id", "recording_id", "text", "speaker")
    return hash((subset, round(supervision["duration"], 2), *(str(supervision.get(name)) for name in names)))


def _misfit(supervision: Item, cut: Item) -> float:
    """The seconds of the cut that it leaves over, or infinity if it overhangs."""
    start, end = supervision["start"], supervision["start"] + supervision["duration"]
    overhangs = start < -ROUNDING_SECONDS or end > cut["duration"] + ROUNDING_SECONDS
    return math.inf if overhangs else cut["duration"] - supervision["duration"]


def _items(table: JsonLines, part: FileRange = WHOLE_FILE) -> Iterator[tuple[int, Item]]:
    """One that is no object comes as an empty one."""
    for line, text in table.numbered(part):
        try:
            item = json.loads(text)
        except (ValueError, RecursionError):
            item = None
        yield line, item if isinstance(item, dict) else {}


def _shar_clips(tar: str) -> dict[str, str | bytes]:
    members = (member for member in tars.members(tar) if listing.suffix_of(member.name) in SUFFIXES)
    return {member.name.rpartition(".")[0]: member.clip() for member in members}


def _supervised(recordings: dict[Any, Item], resolver: Resolver) -> Callable[[Item], Iterator[Row]]:
    def rows_of(supervision: Item) -> Iterator[Row]:
        row = _said(supervision, 0)
        if (recording := recordings.get(supervision["recording_id"])) is None:
            yield rejected(row, "missing", f"there is no recording {supervision['recording_id']}")
        else:
            yield _with_audio(row, recording, supervision.get("channel", 0), resolver)

    return rows_of


def _cut_up(resolver: Resolver, clips: dict[str, str | bytes] | None) -> Callable[[Item], Iterator[Row]]:
    def rows_of(cut: Item) -> Iterator[Row]:
        name, kind = str(cut["id"]), cut.get("type", "MonoCut")
        if kind not in _SIMPLE_CUTS:
            yield rejected({"id": name}, "mixed_cut", f"it is a {kind}, whose sound lies in no file; {_REMEDY}")
            return
        if not cut.get("supervisions"):
            yield rejected({"id": name}, "no_transcript", "the cut has no supervisions")
        for number, supervision in enumerate(cut.get("supervisions") or ()):
            # In Shar, the clip is the cut.
            row = _said(supervision, cut["start"] if clips is None else 0, cut.get("custom"))
            row["id"] = f"{name}#{number}" if len(cut["supervisions"]) > 1 else name
            if _misfit(supervision, cut) == math.inf:
                row = rejected(row, "bad_segment", "the supervision overhangs its cut; trim the cuts to supervisions")
            channel = supervision.get("channel", cut.get("channel", 0))
            if clips is not None and name in clips:
                source = {"type": _IN_TAR, "channels": _listed(cut.get("channel", 0)), "source": clips[name]}
                yield _with_audio(row, {"sources": [source]}, channel, resolver)
            elif clips is not None or not cut.get("recording"):
                yield rejected(row, "missing", "the cut has no audio")
            else:
                yield _with_audio(row, cut["recording"], channel, resolver)

    return rows_of


def _said(supervision: Item, offset: float, more: Item | None = None) -> Row:
    others = {name: supervision.get(name) for name in ("language", "gender")}
    others |= (more or {}) | (supervision.get("custom") or {})
    row: Row = {OTHER_COLUMN + name: value for name, value in others.items() if isinstance(value, str | int | float)}
    row |= {name: None if (cell := supervision.get(key)) is None else str(cell) for name, key in _TEXTS.items()}
    start = offset + supervision["start"]
    return row | segment(start=0 if -ROUNDING_SECONDS <= start < 0 else start, duration=supervision["duration"])


def _listed(channels: int | list[int]) -> list[int]:
    return channels if isinstance(channels, list) else [channels]


def _with_audio(row: Row, recording: Item, channels: int | list[int], resolver: Resolver) -> Row:
    try:
        return row | _audio(recording, _listed(channels), resolver)
    except _Unusable as verdict:
        return rejected(row, *verdict.args)


def _audio(recording: Item, channels: list[int], resolver: Resolver) -> Row:
    if changes := [
        transform["name"] for transform in recording.get("transforms") or () if transform["name"] != "Resample"
    ]:
        raise _Unusable("transformed", f"its recording has {', '.join(changes)}, which is not applied here; {_REMEDY}")
    source = next((source for source in recording["sources"] if set(channels) <= set(source["channels"])), None)
    if source is None or len(channels) not in (1, len(source["channels"])):
        raise _Unusable("no_channel", f"its channels {channels} are neither one nor all of those of one file")
    channel = source["channels"].index(channels[0]) + 1 if len(channels) < len(source["channels"]) else None
    kind, written = source["type"], source["source"]
    if kind == _IN_TAR:
        return {"audio": written, "channel": channel}
    if kind == "file" or (kind == "url" and storage.is_remote(written)):
        return {"audio": resolver.locate(written), "channel": channel}
    if kind == "command" and (found := conversion_in(f"{written.rstrip('| ')} |")):
        return {"audio": resolver.locate(found.path), "channel": found.channel or channel}
    if kind == "command":
        raise _Unusable("shell_command", f"its source is a shell command, and tpuprep never runs one; {_REMEDY}")
    raise _Unusable("missing", f"its source is a {kind}, which tpuprep does not fetch; {_REMEDY}")
