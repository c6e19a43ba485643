"""A text file beside each clip: a.wav with its transcript, or with Audacity's labels, in a.txt or a.lab."""

import collections
import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.audio import clip_files
from beam_pipeline.readers.audio.times import segment
from beam_pipeline.readers.base import MARKUP, Input, Reader, Section, rejected
from beam_pipeline.readers.splits import FolderSplits, subset_in
from beam_pipeline.readers.tables import is_manifest, is_note, table_stem
from beam_pipeline.rows.table import Row
from tpuprep.audio.containers import SUFFIXES
from tpuprep.errors import TpuprepError

_SUFFIXES = (".txt", ".lab")
_TIME = r"-?\d+[.,]\d+(?:[Ee][-+]\d+)?|\d{1,5}(?=\t)"
# As Audacity writes it, or as a spreadsheet saves that again.
_LABEL = re.compile(
    rf'\s*(?P<quote>"?)(?P<start>{_TIME})\1(?P<gap>\s+|[;,])\1(?P<end>{_TIME})\1(?:(?:\s|\3)(?P<text>.*))?'
)
_WHOLE_TIMES = re.compile(r"\d+\s+\d+\s")
_DEPTH = 4


def _is_text(name: str) -> bool:
    return listing.suffix_of(name) in _SUFFIXES


def _partners(names: Iterable[str]) -> dict[str, list[str]]:
    """For each of a folder's text files, the clips that it goes with: a.wav for a.txt, a.wav.txt and a.original.txt."""
    names, clips = list(names), collections.defaultdict(list)
    for name in (name for name in names if listing.suffix_of(name) in SUFFIXES):
        clips[name].append(name)
        clips[name.rpartition(".")[0]].append(name)
    stems = {name: name.rpartition(".")[0] for name in names if _is_text(name)}
    return {name: clips.get(stem) or clips.get(stem.rpartition(".")[0]) or [] for name, stem in stems.items()}


def _first_folder(input: Input) -> tuple[str, dict[str, list[str]]] | None:
    """The first folder in which most clips have a text, with those texts and their clips."""
    for folder in itertools.islice(input.tree.folders_with(_is_text, _DEPTH, nested=True), 20):
        names = input.tree.visible(folder)[1]
        paired = {text: clips for text, clips in _partners(names).items() if clips}
        if paired and 2 * len(paired) >= sum(listing.suffix_of(name) in SUFFIXES for name in names):
            return folder, paired
    return None


def _lists_clips(input: Input, clips: list[str]) -> bool:
    """Whether a table near the top names some of these. It says more than the files beside them do."""
    stems = "|".join(re.escape(clip.rpartition(".")[0]) for clip in clips[:1000])
    names_a_clip = re.compile(rf"\{listing.suffix_of(clips[0])}\b|^({stems})[|\t]", re.M)
    for folder in input.tree.folders_with(table_stem, depth=2, nested=True):
        names = input.tree.visible(folder)[1]
        of_clips = {name.partition(".")[0] for name in names if listing.suffix_of(name) in SUFFIXES}
        tables = [name for name in names if table_stem(name) and name.partition(".")[0] not in of_clips]
        for name in (name for name in tables[:20] if not is_note(name)):
            head = storage.read(f"{folder}/{name}", 0, 20_000).decode(errors="replace")
            if (is_manifest(name) and not _is_text(name)) or names_a_clip.search(head):
                return True
    return False


class Sidecars(Reader):
    """`--text-column` picks among the files of one clip by their ending, such as lab or normalized."""

    name = "sidecars"
    obeys = ("text_column",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self._splits, self._wanted = FolderSplits(input.tree), input.options.columns.get("text")
        if not (first := _first_folder(input)):
            raise TpuprepError(f"{input.path} has no clips with a .txt or .lab beside them. Give the folder of those.")
        folder, paired = first
        clip = next(iter(paired.values()))[0]
        texts = [text for text, clips in paired.items() if clip in clips]
        if len(self._distinct(folder, [text for text in texts if self._is_wanted(text)])) != 1:
            endings = [text.removeprefix(clip.rpartition(".")[0]).split(".")[1] for text in texts]
            raise TpuprepError(
                f"{folder}/{clip} has {' and '.join(texts)} beside it. Say which is its transcript with "
                f"{' or '.join(f'--text-column {ending}' for ending in endings)}."
            )
        if all(_WHOLE_TIMES.match(input.text_file(f"{folder}/{text}").head) for text in list(paired)[:5]):
            self.warnings.append(
                f"The texts in {folder} start with two numbers, as TIMIT's do: remove them with --row-fn."
            )

    @classmethod
    def recognises(cls, input: Input) -> bool:
        first = _first_folder(input) if storage.is_folder(input.path) else None
        return first is not None and not _lists_clips(input, [clips[0] for clips in first[1].values()])

    def uses(self, path: str) -> bool:
        """A .txt at the top that has no clip may be a note or a table, and is listed as unused. Others are rejected."""
        at_the_top = storage.parent_of(path) == self.input.path and listing.suffix_of(path) == ".txt"
        return bool(self._partners_at_the_top.get(storage.name_of(path))) if at_the_top else _is_text(path)

    @functools.cached_property
    def _partners_at_the_top(self) -> dict[str, list[str]]:
        return _partners(self.input.tree.visible(self.input.path)[1])

    def sections(self) -> Iterator[Section]:
        return clip_files.folder_sections([self.input.path])

    def read(self, section: Section) -> Iterator[Row]:
        root, folders = self.input.path, collections.defaultdict[str, dict[str, storage.Entry]](dict)
        for entry in storage.walk(root + section.path, section.deep):
            if not listing.is_litter(entry.path[len(root) + 1 :]):
                folders[storage.parent_of(entry.path)][storage.name_of(entry.path)] = entry
        for folder, files in folders.items():
            yield from (row | {"subset": self._splits.of(folder)} for row in self._folder(folder, files))

    def _folder(self, folder: str, files: dict[str, storage.Entry]) -> Iterator[Row]:
        texts: dict[str, list[str]] = {name: [] for name in files if listing.suffix_of(name) in SUFFIXES}
        partners = {text: clips for text, clips in _partners(files).items() if self._is_wanted(text)}
        for text, clips in partners.items():
            for clip in clips:
                texts[clip].append(text)
            if not (clips or is_note(text)) and self.uses(path := listing.printable(f"{folder}/{text}")):
                place = {"id": path.removeprefix(f"{self.input.path}/"), "location": path}
                yield rejected(place, "missing", "there is no clip of its name beside it")

        def rows_of(clip: str) -> list[Row]:
            row = clip_files.file_row(files[clip].path.removeprefix(f"{self.input.path}/"), files[clip])
            if row.get("reason") or not texts[clip]:
                return [rejected(row, "no_transcript", "there is no .txt or .lab of its name beside it")]
            if len(found := self._distinct(folder, texts[clip])) > 1 or len(partners[texts[clip][0]]) > 1:
                others = texts[clip] if len(found) > 1 else partners[texts[clip][0]]
                return [rejected(row, "ambiguous_partner", f"{' and '.join(others[:2])} have the same stem; keep one")]
            return list(self._rows(row, f"{folder}/{texts[clip][0]}", *found))

        yield from itertools.chain.from_iterable(storage.each(rows_of, texts, storage.is_remote(folder)))

    def _rows(self, clip: Row, path: str, lines: tuple[tuple[int, str], ...]) -> Iterator[Row]:
        """Audacity gives a label's range of frequencies on a further line, which starts with a backslash."""
        field = self.input.options.row_keys[1]
        if not any(_LABEL.fullmatch(text) for _, text in lines):
            row = clip | {field: " ".join(text.strip() for _, text in lines)}
            has_times = len(lines) > 1 and all(_WHOLE_TIMES.match(text) for _, text in lines)
            detail = f"{path} has times that are not in seconds, as HTK's labels have. Write them as Audacity does"
            yield rejected(row, "malformed_row", detail) if has_times else row
            return
        name = path.removeprefix(f"{self.input.path}/")
        for line, text in (item for item in lines if not item[1].startswith("\\")):
            place: Row = {"id": f"{name}:{line}", "location": f"{path}:{line}", "line": line}
            row = clip | place | {"holdout_key": clip["id"]}
            if not (label := _LABEL.fullmatch(text)):
                yield rejected(row, "malformed_row", "it is not a start, an end and a text")
            elif label["start"] == label["end"]:
                yield rejected(row, MARKUP, "it marks a point, and no stretch")
            else:
                said = (label["text"] or "").strip()
                if said.startswith('"') and (label["quote"] or label["gap"] in ";,"):
                    (said, *_) = next(csv.reader([said]))
                yield row | segment(start=label["start"], end=label["end"]) | {field: said}

    def _is_wanted(self, name: str) -> bool:
        return self._wanted is None or self._wanted.lower().strip(".") in name.lower().split(".")[1:]

    def _distinct(self, folder: str, names: list[str]) -> set[tuple[tuple[int, str], ...]]:
        """The lines of each of these files, but for copies."""
        files = (self.input.text_file(f"{folder}/{name}").with_old_line_ends() for name in names)
        return {tuple((line, text.rstrip()) for line, text in file.numbered() if text.strip()) for file in files}


class Audacity(Sidecars):
    """For keywords, text files that lie among label folders are the labels only where the user says so."""

    name = "audacity"

    @classmethod
    def recognises(cls, input: Input) -> bool:
        if input.options.label_pattern or not super().recognises(input) or not (first := _first_folder(input)):
            return False
        folder, paired = first
        is_free = "label" not in input.options.row_keys or folder == input.path or subset_in(storage.name_of(folder))
        return bool(is_free and _LABEL.match(input.text_file(f"{folder}/{min(paired)}").head))
