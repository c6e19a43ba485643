"""From the paths that a manifest gives to files."""

import collections
import dataclasses
import functools
import os
import posixpath
import re
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from beam_pipeline.files import listing, storage
from beam_pipeline.readers.base import Input
from beam_pipeline.readers.tables import table_stem
from tpuprep.audio.containers import SUFFIXES
from tpuprep.errors import TpuprepError

_DRIVE = re.compile(r"[A-Za-z]:/|//")
_PLACEHOLDER = re.compile(r"(\{\w*(root|folder|dir)\}|\$\{?\w*(root|folder|dir)\}?)/+")  # SpeechBrain's {data_root}/.
_URL = re.compile(r"\w+://")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ALL_FOLDERS = 1000
_TRIED = 20
_USUAL_FOLDERS = ("clips", "wavs", "wav", "audio")
_USUAL_SUFFIXES = (".wav", ".flac", ".mp3")


@dataclasses.dataclass(frozen=True)
class Resolver:
    """One way of reading all of a manifest's relative paths. Mixing ways could put one clip in another's place.

    Attributes:
        base: Where they start.
        suffix: Added to each, for a manifest that leaves it out.
        dropped: How many leading folders are left off a path that starts elsewhere, such as on another machine.
        by_name: Whether a clip is looked for anywhere below `base`.
        renamed: Whether the random prefix is left off that Label Studio gives an uploaded file.
    """

    base: str
    suffix: str = ""
    dropped: int = 0
    by_name: bool = False
    renamed: bool = False

    def __call__(self, written: str) -> str:
        return (self.by_name and self.search(written)) or self._joined(self.relative(written) + self.suffix)

    def search(self, written: str) -> str | None:
        """The clip below `base` whose path ends in this one, with or without a suffix, if there is just one."""
        ending = "/" + self.relative(written).lstrip("/")
        named = self._by_name.get(storage.name_of(ending), ())
        found = [path for path in named if path.endswith(ending) or path.rpartition(".")[0].endswith(ending)]
        return found[0] if len(found) == 1 else None

    def locate(self, written: str) -> str:
        """The same, but a manifest that leaves suffixes out may have clips of several formats."""
        path = self(written)
        if self.suffix and not storage.stat(path):
            others = (path.removesuffix(self.suffix) + suffix for suffix in ("", *_USUAL_SUFFIXES))
            return next(filter(storage.stat, others), path)
        return path

    def relative(self, written: str) -> str:
        """The path as written, tidied. It stays the same wherever the corpus is moved."""
        path = _cleaned(written)
        if _DRIVE.match(path) or (self.dropped and _starts_elsewhere(path)):
            *folders, name = _steps(path)
            path = "/".join([*folders[self.dropped :], _UPLOAD_PREFIX.sub("", name) if self.renamed else name])
        return path if storage.is_remote(path) else posixpath.normpath(path)

    def _joined(self, path: str) -> str:
        if _is_absolute(path):
            return path
        scheme, _, base = self.base.rpartition("://")
        joined = posixpath.normpath(posixpath.join(base, path))
        return f"{scheme}://{joined}" if scheme else joined

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The clips below `base`, under their names with and without the suffix."""
        found = collections.defaultdict(list)
        for path in storage.names_below(self.base):
            if (suffix := listing.suffix_of(path)) in SUFFIXES and not listing.is_litter(path[len(self.base) + 1 :]):
                found[name := storage.name_of(path)].append(path)
                found[name[: -len(suffix)]].append(path)
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def find_resolver(
    manifest: str, input: Input, sample: Sequence[str], every: Callable[[], Iterable[str]] | None = None
) -> Resolver:
    """The way of reading that finds the most of the sample's files or, failing that, of some from `every` path."""
    best, most = _best(manifest, input, sample)
    if sample and not most and every:
        best, most = _best(manifest, input, list(every()))
    if input.options.audio_root and 2 * most <= min(len(set(sample)), _TRIED) and any(map(_starts_elsewhere, sample)):
        best, most = _below_root(manifest, input.options.audio_root, sample, every or (lambda: sample)) or (best, most)
    if sample and not most:
        advice = "Check --audio-root" if input.options.audio_root else "Say where they start with --audio-root"
        raise TpuprepError(
            f"{manifest}: the files that it names cannot be found; {sample[0]!r} would be {best(sample[0])}. {advice}."
        )
    return best


def _below_root(
    manifest: str, root: str, sample: Sequence[str], every: Callable[[], Iterable[str]]
) -> tuple[Resolver, int] | None:
    """For the paths of another machine or of a web tool: the one way in which their ends lead to files below `root`."""
    sample = _spread(sample)
    depths = range(1, max(len(_steps(_cleaned(path))) for path in sample))
    for ways in (
        [Resolver(root, dropped=depth) for depth in depths],
        [Resolver(root, dropped=_ALL_FOLDERS, by_name=True)],
        [Resolver(root, dropped=_ALL_FOLDERS, by_name=True, renamed=True)],
    ):
        counts = {way: _found(way, sample) for way in ways}
        good = list({tuple(map(way, sample)): way for way, count in counts.items() if 2 * count > len(sample)}.values())
        if len(good) > 1:
            written = next(path for path in sample if good[0](path) != good[1](path))
            raise TpuprepError(
                f"{manifest}: {written!r} could be {good[0](written)} or {good[1](written)}. "
                "Give --audio-root a folder that holds only one of them."
            )
        for way in good:
            first_of: dict[str, str] = {}
            for written in map(_cleaned, every()):
                if (other := first_of.setdefault(way(written), written)) != written and storage.stat(way(written)):
                    raise TpuprepError(
                        f"{manifest}: {other!r} and {written!r} would both be {way(written)}. "
                        "Give --audio-root a copy of the folder above both."
                    )
            return way, counts[way]
    return None


def leads_to_file(manifest: str, input: Input, written: str) -> bool:
    """Whether a cell is the path of a file, in one of the nearest ways of reading it."""
    ways = [Resolver(base, suffix) for base in _bases(manifest, input)[:7] for suffix in ("", *_USUAL_SUFFIXES)]
    paths = dict.fromkeys(way(written) for way in ways) if 0 < len(written.strip()) < 300 else {}
    return any(storage.each(storage.stat, paths, storage.is_remote(manifest)))


def _best(manifest: str, input: Input, sample: Sequence[str]) -> tuple[Resolver, int]:
    """A way of reading, and how many files it finds. The earliest wins a tie."""
    sample = _spread(sample)
    depth = max((_cleaned(path).count("/") for path in sample if _DRIVE.match(_cleaned(path))), default=0)
    bases = _bases(manifest, input)
    ways = [Resolver(base, end, drop) for end in ("", *_USUAL_SUFFIXES) for base in bases for drop in range(depth + 1)]
    ways += [Resolver(base, by_name=True) for base in _searched(manifest, input)]
    best, most = ways[0], 0
    for way in ways:
        if (found := _found(way, sample)) > most:
            best, most = way, found
        if 2 * most > len(sample):
            break
    return best, most


def _spread(paths: Sequence[str]) -> list[str]:
    different = list(dict.fromkeys(paths))
    return different[:: max(len(different) // _TRIED, 1)]


def _found(way: Resolver, sample: Sequence[str]) -> int:
    return sum(map(bool, storage.each(storage.stat, map(way, sample), storage.is_remote(way.base))))


def _bases(manifest: str, input: Input) -> list[str]:
    if input.options.audio_root:
        return [input.options.audio_root]
    folder, stem = storage.parent_of(manifest), table_stem(storage.name_of(manifest))
    # dev.tsv may have its clips in dev/, under the names that those of train.tsv have in train/.
    named_alike = [f"{folder}/{stem}", f"{folder}/audio/{stem}"] if stem else []
    bases, above = [folder, *(f"{folder}/{name}" for name in _USUAL_FOLDERS), *named_alike], folder
    while len(bases) < 12 and (above := storage.parent_of(above)) not in ("", "gs:/"):
        bases.append(above)
    return bases if storage.is_remote(manifest) else [*bases, os.getcwd()]


def _searched(manifest: str, input: Input) -> list[str]:
    """The folders in which a clip may be looked for by its name alone."""
    if input.options.audio_root:
        return [input.options.audio_root]
    folders = [folder := storage.parent_of(manifest), storage.parent_of(folder)]
    usual = [f"{folder}/{name}" for folder in folders if folder != "gs:/" for name in _USUAL_FOLDERS]
    return [*usual, input.path] if manifest != input.path else usual


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or storage.is_remote(path)


def _starts_elsewhere(written: str) -> bool:
    path = _cleaned(written)
    return bool(path.startswith("/") or _DRIVE.match(path) or _URL.match(path))


def _steps(path: str) -> list[str]:
    """Such a path's folders and its name. Label Studio serves /data/upload/1/a.wav and /data/local-files/?d=a.wav."""
    if _URL.match(path) or path.startswith(("/data/upload/", "/data/local-files/")):
        address = urllib.parse.urlsplit(path)
        path = "/".join([address.netloc or "host", urllib.parse.unquote(address.path).strip("/")])
        path = "/".join([path, *urllib.parse.parse_qs(address.query).get("d", [])])
    return path.lstrip("/").split("/")


def _cleaned(written: str) -> str:
    path = written.strip().replace("\\", "/").removeprefix("file://")
    if path[:1] in "{$" and (placeholder := _PLACEHOLDER.match(path)):
        path = path[placeholder.end() :]
    return os.path.expanduser(path) if path.startswith("~/") else path


def below(path: str, root: str) -> str:
    """A path below the input, where it is there."""
    return path.removeprefix(f"{root}/")
