"""What a reader is given, and what it gives."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from beam_pipeline.rows import Row
from beam_pipeline.tables.base import ALL, Chunk, Stretch


@dataclasses.dataclass(frozen=True)
class Source:
    """One `--input`.

    Attributes:
        split: The split that the user gave it, or None to follow the corpus's own.
        target: Its `--target`.
        siblings: Further .npy files of the same split.
        tag: Enough of its path to tell it from the other inputs.
        prefix: What goes before an id of the form `file name:line`, where another input has that file name.
    """

    number: int
    path: str
    split: str | None = None
    target: str | None = None
    siblings: tuple[str, ...] = ()
    tag: str = ""
    prefix: str = ""


class Part(NamedTuple):
    """What one worker reads: a file or folder, or a stretch of one. `subset` is the corpus's own split.

    `beside` is the stretch of a second file that holds the same lines.
    """

    path: str
    subset: str | None = None
    stretch: Stretch = ALL
    deep: bool = True
    beside: Stretch = ALL


class Reader:
    """Made on the launcher, where it looks at no more than a sample and raises on what it cannot read.

    `parts` and `read` run in the pipeline. `read` yields rows as dicts, or many at once as a `Chunk`:
    `id`, `location`, the job's own columns and, where they apply, `subset`, `speaker`, `line`, `reason`, `detail`.
    A dict may also have `done`, the share of the part read so far, from which `--dry-run` estimates the rest.
    """

    name: ClassVar[str]

    def __init__(self, source: Source, settings: Any) -> None:
        self.source, self.settings = source, settings

    @classmethod
    def recognises(cls, source: Source) -> bool:
        raise NotImplementedError

    def describe(self) -> str:
        return self.name

    def warnings(self) -> list[str]:
        return []

    def sample_files(self) -> list[str]:
        """Some of the files that a manifest names, which need not be where it is."""
        return []

    def parts(self) -> Iterable[Part]:
        raise NotImplementedError

    def parts_to_sample(self) -> Iterable[Part]:
        """The same input for `--dry-run`, which had better not wait for a pass over all of it."""
        return self.parts()

    def read(self, part: Part) -> Iterable[Row | Chunk]:
        raise NotImplementedError


def rejected(row: Row, reason: str, detail: str) -> Row:
    return row if row.get("reason") else row | {"reason": reason, "detail": detail}
