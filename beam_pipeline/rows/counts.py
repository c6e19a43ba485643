"""What is counted as rows pass by. Counts from any two workers add up, in any order, and can be kept as JSON."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any, ClassVar, Self, TypeVar

K = TypeVar("K")


class Maxima(dict[K, float]):
    """The largest value that has been seen under each key."""

    def merge(self, other: "Maxima[K]") -> None:
        self.update({key: max(value, self.get(key, value)) for key, value in other.items()})


@dataclasses.dataclass
class Counts:
    """A subclass declares its fields, each an int, a `Counter`, `Maxima` or further `Counts`."""

    def merge(self, other: Self) -> Self:
        """Adds the other's counts to these."""
        for name, ours in vars(self).items():
            theirs = getattr(other, name)
            if isinstance(ours, Counter):
                ours.update(theirs)
            elif isinstance(ours, Maxima | Counts):
                ours.merge(theirs)
            else:
                setattr(self, name, ours + theirs)
        return self

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    @classmethod
    def total(cls, many: Iterable[Self]) -> Self:
        total = cls()
        for counts in many:
            total.merge(counts)
        return total

    def to_json(self) -> dict[str, Any]:
        return {
            name: value.to_json()
            if isinstance(value, Counts)
            else [*value.items()]
            if isinstance(value, dict)
            else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        counts = cls()
        for name, empty in vars(counts).items():
            if isinstance(empty, Counts):
                setattr(counts, name, empty.from_json(saved[name]))
            elif isinstance(empty, dict):
                empty.update({tuple(key) if isinstance(key, list) else key: value for key, value in saved[name]})
            else:
                setattr(counts, name, saved[name])
        return counts


def _empty(kind: type) -> Any:
    return dataclasses.field(default_factory=kind)


@dataclasses.dataclass
class Occurrences(Counts):
    """How many things of each kind there were, and the first few of them in sorted order."""

    MOST_SHOWN: ClassVar[int] = 3

    counts: Counter[str] = _empty(Counter)
    firsts: Counter[tuple[str, str]] = _empty(Counter)

    def add(self, kind: str, *examples: str, count: int | None = None) -> None:
        """`count` is for when the examples are only some of the things."""
        if count := len(examples) if count is None else count:
            self.counts[kind] += count
            self.firsts.update((kind, example) for example in examples)
            self._trim(kind)

    def of(self, kind: str) -> list[str]:
        return sorted(example for its_kind, example in self.firsts if its_kind == kind)

    def merge(self, other: Self) -> Self:
        super().merge(other)
        for kind in other.counts:
            self._trim(kind)
        return self

    def _trim(self, kind: str) -> None:
        for example in self.of(kind)[self.MOST_SHOWN :]:
            del self.firsts[kind, example]


@dataclasses.dataclass
class Norms(Counts):
    """What is usual in the corpus, for telling what is not.

    Each counts values under a group, such as the source side of one pair of languages.
    """

    scripts: Counter[tuple[str, str]] = _empty(Counter)
    languages: Counter[tuple[str, str]] = _empty(Counter)
    byte_pairs: Counter[tuple[str, int]] = _empty(Counter)
    ratios: Counter[tuple[str, float]] = _empty(Counter)  # Logarithms: of characters to characters, or to seconds.
    sample_rates: Counter[tuple[str, int]] = _empty(Counter)


@dataclasses.dataclass
class Census(Counts):
    """What is known once every row has been read."""

    rows: Counter[str] = _empty(Counter)  # By split, rejected ones included.
    subsets: Counter[str] = _empty(Counter)  # The corpus's own splits, whether they are wanted or not.
    languages: Counter[str] = _empty(Counter)  # The usable rows of train.
    held: Counter[str] = _empty(Counter)  # By split: the rows from the catalog of a dataset that is being changed.

    @property
    def splits(self) -> set[str]:
        return {*self.rows, *self.held}


@dataclasses.dataclass
class TokenCounts(Counts):
    """Each is by side, "source" or "target"."""

    all: Counter[str] = _empty(Counter)
    unknown: Counter[str] = _empty(Counter)
    unknown_by_text: Counter[tuple[str, str]] = _empty(Counter)  # By side and token, from a sample.


@dataclasses.dataclass
class IndexCounts(Counts):
    """What is known before the graph exists.

    Apart from `rejected`, `dropped_markup` and `misfits`, these count the rows that are kept.
    """

    inputs: Counter[str] = _empty(Counter)  # By split.
    examples: Counter[str] = _empty(Counter)  # By split. One long clip may give several.
    rejected: Counter[tuple[str, str]] = _empty(Counter)  # By split and reason.
    dropped_markup: Counter[str] = _empty(Counter)  # By split: those whose reason is the finding, not a reader's.
    misfits: Maxima[tuple[str, str, str]] = _empty(Maxima)  # The length needed, by location, split and detail.
    longest: Maxima[str] = _empty(Maxima)  # By column.
    lengths: Counter[tuple[str, int]] = _empty(Counter)  # By split and the length that decides the bucket.
    languages: Counter[tuple[str, str, int]] = _empty(Counter)  # By split, language and that length, or 0.
    labels: Counter[tuple[str, str]] = _empty(Counter)  # By feature and label.
    sampled_tokens: TokenCounts = _empty(TokenCounts)  # Only for a vocabulary that is imported or reused.
    sampled_texts: Counter[str] = _empty(Counter)  # By side.
    unspaced_texts: Counter[str] = _empty(Counter)  # Those of them in a script that is written without spaces.
    leaks: Counter[str] = _empty(Counter)  # By the kind of thing that occurs in more than one split.
    conflicts: Occurrences = _empty(Occurrences)  # By the kind of a link whose keys should each have one value.
    not_text: Occurrences = _empty(Occurrences)  # The sampled texts that are numbers or paths, by column and kind.
    clip_folders: Occurrences = _empty(Occurrences)  # The training clips, by the split that their folder is named for.
    unused: Occurrences = _empty(
        Occurrences
    )  # Audio, tables, columns and lines that lie in the input and are not read.
    characters: Counter[tuple[str, str, str]] = _empty(Counter)  # Which there are, by column and split.
    with_speaker: int = 0
    text_bytes: int = 0
    samples: int = 0  # Of all the clips. One that has not been probed counts as full.
    spilled_bytes: int = 0


@dataclasses.dataclass
class ShardCounts(Counts):
    """What the catalog shows of the rows of some shards."""

    inputs: int = 0
    shortened: int = 0
    clips_without_files: int = 0  # They came out of an archive, or as bytes.
    rejected: Counter[str] = _empty(Counter)  # By reason.
    rejected_anew: Counter[str] = _empty(Counter)  # Those of them that the catalog did not have.
    lengths: Counter[tuple[str, int]] = _empty(Counter)  # By feature and its real length.
    labels: Counter[str] = _empty(Counter)
    tokens: TokenCounts = _empty(TokenCounts)
    samples: Counter[str] = _empty(Counter)  # By the graph's input.
    extremes: Maxima[tuple[str, int]] = _empty(Maxima)  # The samples of an input's clips, times 1 and times -1.
    sources: Counter[tuple[str, str, int]] = _empty(Counter)  # By that input, and the files' format and sample rate.
    speakers: Counter[str] = _empty(Counter)


def within(counts: Counter[tuple[str, K]], first: str) -> dict[K, int]:
    """The counts whose key starts with `first`, by the rest of the key, in its order."""
    return {key[1]: count for key, count in sorted(counts.items()) if key[0] == first and count}
