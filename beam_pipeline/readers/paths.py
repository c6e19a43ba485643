"""From the paths that a manifest gives to files."""

import dataclasses
import os
import posixpath
import re
from collections.abc import Sequence

from beam_pipeline import storage
from tpuprep.errors import TpuprepError

_DRIVE = re.compile(r"[A-Za-z]:/|//")
_TRIED = 20
_USUAL_FOLDERS = ("clips", "wavs", "wav", "audio")


@dataclasses.dataclass(frozen=True)
class Resolver:
    """Where a manifest's relative paths start.

    Attributes:
        suffix: Added to each path, for a manifest that leaves it out.
        dropped: How many leading folders of a path on a Windows drive are left off.
    """

    base: str
    suffix: str = ""
    dropped: int = 0

    def __call__(self, written: str) -> str:
        path = _cleaned(written)
        if _DRIVE.match(path):
            path = "/".join(path.lstrip("/").split("/")[self.dropped :])
        if storage.is_remote(path):
            return path + self.suffix
        scheme, _, base = self.base.rpartition("://")
        joined = posixpath.normpath(posixpath.join(base, path)) + self.suffix
        return f"{scheme}://{joined}" if scheme and not path.startswith("/") else joined

    @classmethod
    def find(cls, manifest: str, sample: Sequence[str]) -> "Resolver":
        """The way of reading the sample that finds the most files. The manifest's own folder wins a tie."""
        folder = storage.parent_of(manifest)
        sample = list(dict.fromkeys(sample))
        sample = sample[:: max(len(sample) // _TRIED, 1)]
        bases = [folder, *(f"{folder}/{name}" for name in _USUAL_FOLDERS)]
        above = folder
        while len(bases) < 10 and (above := storage.parent_of(above)) not in ("", "gs:/"):
            bases.append(above)
        if not storage.is_remote(manifest):
            bases.append(os.getcwd())
        depth = max((_cleaned(path).count("/") for path in sample if _DRIVE.match(_cleaned(path))), default=0)
        candidates = [
            cls(base, suffix, drop)
            for suffix in ("", ".wav", ".flac", ".mp3")
            for base in bases
            for drop in range(depth + 1)
        ]

        best, most = candidates[0], 0
        for candidate in candidates:
            found = sum(map(bool, storage.each(storage.stat, map(candidate, sample), storage.is_remote(manifest))))
            if found > most:
                best, most = candidate, found
            if 2 * most > len(sample):
                break
        if sample and not most:
            raise TpuprepError(
                f"{manifest}: none of the files that it starts with exist; {sample[0]!r} would be {best(sample[0])}. "
                "Paths may be absolute, or relative to the manifest, to a folder above it or to the working directory."
            )
        return best


def _cleaned(written: str) -> str:
    path = written.strip().replace("\\", "/").removeprefix("file://")
    return os.path.expanduser(path) if path.startswith("~/") else path


def below(path: str, root: str) -> str:
    """A clip's id: its path below the input, where it is there."""
    return path.removeprefix(f"{root}/")
