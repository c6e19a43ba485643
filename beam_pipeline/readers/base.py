"""What a reader is given, and what it gives."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from beam_pipeline.files import storage
from beam_pipeline.files.listing import Tree
from beam_pipeline.files.text import WHOLE_FILE, FileRange, TextFile
from beam_pipeline.readers.card import Card, find_card
from beam_pipeline.readers.tables.base import TableOptions
from beam_pipeline.rows.counts import Occurrences
from beam_pipeline.rows.table import Row, RowBatch

# The reasons of inputs that were never examples, and so are no loss: a tag or a cue without words, what the corpus
# itself gives no text for, and what it says to leave out.
MARKUP, NO_REFERENCE, EXCLUDED = NO_EXAMPLES = "markup", "no_reference", "excluded"
TRANSLATION = "translation"  # The other column in which a layout of speech gives its translations.


@dataclasses.dataclass(frozen=True)
class ReadingOptions:
    """The settings that bear on reading.

    Attributes:
        row_keys: What the job needs of each example, such as ("audio", "label").
        layout: The user's `--format`.
        columns: The columns that the user named, by the flag's first word: {"text": "sentence"}.
        other_columns: Further columns to pass on, each with the flag that names it, such as `--keep`.
            One without a flag may be absent.
        wanted: The subsets that `--splits` asks for.
        all_columns: Pass on every column, for `--row-fn`.
    """

    row_keys: tuple[str, ...] = ()
    layout: str | None = None
    tables: TableOptions = TableOptions()
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    other_columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    wanted: Sequence[str] = ()
    all_columns: bool = False
    time_unit: str | None = None
    audio_root: str | None = None
    label_pattern: str | None = None
    silence: bool = False
    track: int | None = None
    first_channel: int | None = None
    hub_config: str | None = None


@dataclasses.dataclass(frozen=True)
class Input:
    """One `--input`.

    Attributes:
        path: Absolute, or on gs://. For an archive, it is the folder that has been unpacked.
        target: Its `--target`, for a job that has one.
        split: The split that the user gave it, or None to follow the corpus's own.
        siblings: Further .npy files of the same split.
        tag: Enough of its path to tell it from the other inputs.
        prefix: What goes before an id of the form `file name:line`, where another input has that file name.
    """

    path: str
    options: ReadingOptions = ReadingOptions()
    target: str | None = None
    number: int = 0
    split: str | None = None
    siblings: tuple[str, ...] = ()
    tag: str = ""
    prefix: str = ""

    @functools.cached_property
    def tree(self) -> Tree:
        return Tree(self.path)

    @functools.cached_property
    def card(self) -> Card | None:
        """What its README says of its splits, if it is a dataset of the hub's."""
        return find_card(self.path, self.options.hub_config)

    def files(self, test: Callable[[str], object], depth: int = 100, nested: bool = False) -> Iterator[str]:
        """Itself if it is a file, and otherwise those in it whose names pass the test; see `Tree.folders_with`."""
        if not storage.is_folder(self.path):
            yield self.path
        for folder in self.tree.folders_with(test, depth, nested):
            yield from (f"{folder}/{name}" for name in self.tree.visible(folder)[1] if test(name))

    def text_file(self, path: str) -> TextFile:
        """A file of this input, in the encoding that the user gave it."""
        return TextFile.open(path, self.options.tables.encodings.of(path))


class Section(NamedTuple):
    """What one worker reads: a file or a folder, or a part of one.

    Attributes:
        subset: The corpus's own name for the split that it lies in.
        part: The range of a file.
        target_part: The range of a second file that holds the same lines.
        deep: Whether the folders below a folder belong to it.
        small: Whether it may be read together with its neighbours, as a folder or a short table may.
    """

    path: str
    subset: str | None = None
    part: FileRange = WHOLE_FILE
    target_part: FileRange = WHOLE_FILE
    deep: bool = True
    small: bool = False


class Reader:
    """Turns one input into rows. It is made on the launcher, and then travels to the workers, pickled.

    Attributes:
        name: What `--format` calls it.
        jobs: For a reader from another package, the jobs that it serves.
        obeys: The settings of reading that it acts on, such as "text_column". A run refuses one that no reader does.
        rows_have_subsets: Whether a row may lie in another subset than its section does.
        translated_into: For speech with translations, their language, or "" if that is not known.
        warnings: What the user should know about how the input is read.
        unused: The columns and lines that it passes over.
    """

    name: ClassVar[str]
    jobs: ClassVar[Collection[str]] = ()
    obeys: Collection[str] = ()
    rows_have_subsets = False
    translated_into: str | None = None

    def __init__(self, input: Input) -> None:
        """Looks at as little as it can, and raises `TpuprepError` if the input cannot be read, or in two ways."""
        self.input = input
        self.warnings: list[str] = []
        self.unused = Occurrences()

    @classmethod
    def recognises(cls, input: Input) -> bool:
        """Whether the input is in this layout. A sample will do, since it never limits what is then read."""
        return False

    def sections(self) -> Iterable[Section]:
        """The pieces of work that together are the whole input."""
        return [Section(self.input.path)]

    def read(self, section: Section) -> Iterable[Row | RowBatch]:
        """A dict for each example, or many at once as an Arrow table.

        A row has `id`, `location` and the job's fields and, where they apply, `subset`, `speaker`, `line`, `start`,
        `duration`, `channel` and `track`. One that cannot be used has a `reason` and a `detail`, and is never left out.
        A clip is a path, or the bytes of an audio file. Any other key is a column for `--keep` and `--row-fn`.
        """
        raise NotImplementedError

    def describe(self) -> str:
        """How the input is read, which the run prints."""
        return self.name

    def uses(self, path: str) -> bool:
        """Whether it reads this file, which is no audio. Tables that no reader uses are listed in the summary."""
        return False

    def sample_files(self) -> list[str]:
        """Some of the files that a manifest names, which need not be where it is."""
        return []

    def sections_to_sample(self) -> Iterable[Section]:
        """The same input for `--dry-run`, which had better not wait for a pass over all of it."""
        return self.sections()


def rejected(row: Row, reason: str, detail: str) -> Row:
    """The row, marked as rejected. The first reason stands."""
    return row if row.get("reason") else row | {"reason": reason, "detail": detail}
