"""The YAML at the top of a hub dataset's README.md, which says what its configurations are, and their splits' files."""

import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import yaml

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.splits import arrival
from tpuprep.errors import TpuprepError, UsageError, suggest
from tpuprep.manifest import TRAIN

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.S)
_MOST_BYTES = 10_000_000
_FOLDERS_ABOVE = 2  # A configuration's own folder may be given, such as data/en.
_SHOWN = 30


@dataclasses.dataclass(frozen=True)
class Card:
    """One configuration, as far as it lies in the input.

    Attributes:
        folder: That of the README, where the patterns start.
        patterns: Each with its split, or with None where the files' names are to tell.
    """

    name: str
    folder: str
    root: str
    patterns: tuple[tuple[str | None, str], ...]

    def has(self, path: str) -> bool:
        return any(self._matches(path))

    def subset_of(self, path: str) -> str | None:
        """A file that is in several splits stays held out."""
        subsets = [split for split, _ in self._matches(path) if split]
        return min(subsets, key=lambda split: arrival(split) == TRAIN, default=None)

    def files(self) -> Iterator[str]:
        """It lists no more folders than it must, and may give a file twice."""
        for start in dict.fromkeys(re.sub(r"[^/]*([*?\[].*)?$", "", pattern, count=1) for _, pattern in self.patterns):
            outer, inner = sorted([f"{self.folder}/{start}", f"{self.root}/"], key=len)
            if inner.startswith(outer):
                paths = storage.names_below(inner.removesuffix("/"))
                yield from (path for path in paths if self.has(path) and not listing.is_litter(path[len(self.root) :]))

    def _matches(self, path: str) -> Iterator[tuple[str | None, str]]:
        relative = path.removeprefix(f"{self.folder}/")
        return (entry for entry in self.patterns if _compiled(entry[1]).match(relative))


def find_card(root: str, wanted: str | None) -> Card | None:
    """The configuration that is wanted, or else the only one whose files are there, or the default one."""
    folder = root
    for _ in range(_FOLDERS_ABOVE + 1 if storage.is_folder(root) else 0):
        if configurations := _configurations(folder, root):
            return _chosen(configurations, wanted)
        if (folder := storage.parent_of(folder)) in ("", "gs:/"):
            break
    if wanted:
        raise UsageError(f"--hub-config {wanted}: {root} has no README.md that lists configurations. Leave it out.")
    return None


def _chosen(configurations: list[tuple[Card, bool]], wanted: str | None) -> Card | None:
    first = configurations[0][0]
    present = {card.name: card for card, _ in configurations if wanted in (None, card.name) and any(card.files())}
    defaults = [card.name for card, is_default in configurations if is_default and card.name in present]
    if len(present) == 1 or (present and len(defaults) == 1):
        card = present[defaults[0] if defaults else min(present)]
        # The folder of one split is an input like any other, which the user may give a split.
        is_one_split = card.root != card.folder and len(set(map(card.subset_of, card.files()))) == 1
        return None if is_one_split and not wanted else card
    if not (present or wanted):  # The files have been moved or converted since.
        return None
    names = list(present) or [card.name for card, _ in configurations]
    cause = "several configurations."
    if wanted:
        cause = f"no files of a configuration {wanted}.{suggest(wanted, set(names) - {wanted})}"
    raise UsageError(
        f"By {first.folder}/README.md, {first.root} has {cause} "
        f"Give --hub-config one of: {', '.join(names[:_SHOWN])}{', ...' * (len(names) > _SHOWN)}."
    )


def _configurations(folder: str, root: str) -> list[tuple[Card, bool]]:
    """Each with whether it is the default."""
    path = f"{folder}/README.md"
    text = storage.read(path, 0, _MOST_BYTES).decode("utf-8-sig", "replace") if storage.stat(path) else ""
    if not ((match := _FRONT_MATTER.match(text)) and re.search("^configs:", match[1], re.M)):
        return []
    try:
        # Older cards list only the names there.
        listed = [entry for entry in yaml.load(match[1], yaml.BaseLoader)["configs"] if isinstance(entry, dict)]
        cards = [Card(entry.get("config_name", "default"), folder, root, tuple(_patterns(entry))) for entry in listed]
        return [
            (card, card.name == "default" or entry.get("default", "").lower() == "true")
            for card, entry in zip(cards, listed, strict=True)
        ]
    except (yaml.YAMLError, RecursionError, TypeError, KeyError, AttributeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise TpuprepError(f"The configs at the top of {path} cannot be read ({cause}). Mend them.") from None


def _patterns(configuration: dict[str, Any]) -> Iterator[tuple[str | None, str]]:
    files = configuration.get("data_files") or [{"split": None, "path": "**"}]
    if isinstance(files, dict):
        files = [{"split": split, "path": paths} for split, paths in files.items()]
    for entry in [files] if isinstance(files, str) else files:
        split, paths = (TRAIN, entry) if isinstance(entry, str) else (entry["split"], entry["path"])
        for path in [paths] if isinstance(paths, str) else paths:
            pattern = posixpath.normpath(posixpath.join(configuration.get("data_dir") or "", path))
            _compiled(pattern)
            yield split and split.strip(), pattern


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate  # By which `datasets` reads them. Most runs have no need of it.

    return re.compile(glob_translate(pattern))
