"""Indexing is a list of steps, each from rows to rows. Beam runs the list in passes, and `fold` runs it right here."""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.rows.counts import Census
from beam_pipeline.rows.table import Rows, in_input_order, is_held, joined_tables


@dataclasses.dataclass
class Corpus:
    """What a step may know of all the rows.

    Attributes:
        census: How many there are. It is taken at the end of the first pass, and is empty until then.
        tallies: Those of the steps so far, by their names.
        is_sample: Whether the rows are only a sample, as in a dry run.
        keeps_held: Whether a changed dataset's examples stay as they are. An update judges their inputs afresh.
    """

    census: Census = dataclasses.field(default_factory=Census)
    tallies: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_sample: bool = False
    keeps_held: bool = True

    @classmethod
    def of(cls, census: Census, tallies: Iterable[Mapping[str, Any]], keeps_held: bool = True) -> "Corpus":
        joined = {name: value for of_a_step in tallies for name, value in of_a_step.items()}
        return cls(census, joined, keeps_held=keeps_held)


class Step(abc.ABC):
    """It is given rejected rows too, rejects a row by marking it, and never changes its own object.

    Any step may read `COMMON_COLUMNS` and any `language` or `noise`, and may reject rows or give them findings.

    Attributes:
        reads: The other columns that it needs.
        writes: The columns that it fills in or changes.
        adds: The type of each of those that no field has.
        filters: Its reasons for a reject that the user has asked for, and that are therefore no loss.
        rows_at_once: About how many rows a group may have.
        is_costly: Whether its result is kept for a resumed run.
        compares_held: Whether it is also given the examples that stay in a changed dataset, to compare rows with.
        needs_held: Whether it is given all the rows of that dataset's catalog.
    """

    reads: Collection[str] = ()
    writes: Collection[str] = ()
    adds: Mapping[str, pa.DataType] = {}
    filters: Collection[str] = ()
    rows_at_once = 200_000
    is_costly = False
    compares_held = False
    needs_held = False

    def sees_held(self, corpus: Corpus) -> bool:
        return self.needs_held or (self.compares_held and corpus.keeps_held)

    @abc.abstractmethod
    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        """Rows that it leaves untouched are best returned as they came, which spares writing them again."""


class TallyingStep(Step):
    """A step that needs something counted over the whole corpus before it is applied."""

    @abc.abstractmethod
    def tally(self, rows: Rows, corpus: Corpus) -> Mapping[str, Any]:
        """Values that add up, by names that no other step uses. Each is a number, a `Counter`, a list or `Counts`."""

    def conclude(self, name: str, total: Any, is_sample: bool) -> Any:
        """What `corpus.tallies` is to hold under that name. One worker calls this, once."""
        return total


class GroupedStep(Step):
    """A step that needs some rows together. They come in the order of the input, among those of other keys."""

    @abc.abstractmethod
    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray | None:
        """A hash for each row, equal for the rows that must meet. None says that none must, in this corpus."""


class ComparingStep(GroupedStep):
    """The step that tells examples apart."""


def in_passes(steps: Iterable[Step]) -> list[list[Step]]:
    """A pass takes each row through some steps. Only its first step may need a tally or a shuffle."""
    passes: list[list[Step]] = [[]]
    for step in steps:
        if isinstance(step, GroupedStep) and len(passes) == 1:
            passes.append([])  # The number of groups comes from the census.
        if isinstance(step, TallyingStep | GroupedStep):
            passes.append([])
        passes[-1].append(step)
    return passes if len(passes) > 1 else [*passes, []]


def before_tallies(steps: Iterable[Step]) -> list[Step]:
    """The first steps, which can be applied to each table as it is read."""
    return list(itertools.takewhile(lambda step: not isinstance(step, TallyingStep | ComparingStep), steps))


def parted(rows: Rows) -> list[Rows]:
    """The rows of the corpus, and those of a catalog, as tables of their own. An empty one is left out."""
    held = is_held(rows)
    return [rows.filter(~held), rows.filter(held)] if held.any() and not held.all() else [rows] * bool(len(rows))


def is_seen(rows: Rows, step: Step, corpus: Corpus) -> bool:
    """For one of the tables of `parted`."""
    return step.sees_held(corpus) or not is_held(rows[:1]).any()


def applied(step: Step, rows: Rows, corpus: Corpus, apply: Callable[[Rows, Corpus], Rows] | None = None) -> Rows:
    """Applies a step, or `apply` in its place, to the rows that it is to see."""
    apply = apply or step.apply
    if step.sees_held(corpus) or not is_held(rows).any():
        return apply(rows, corpus)
    tables = [apply(some, corpus) if is_seen(some, step, corpus) else some for some in parted(rows)]
    return tables[0] if len(tables) == 1 else joined_tables(tables)


def fold(steps: Iterable[Step], rows: Rows, corpus: Corpus) -> Rows:
    """Applies the steps to one table, which stands for the whole corpus. `corpus` gains their tallies."""
    for step in steps:
        seen = rows if step.sees_held(corpus) else rows.filter(~is_held(rows))
        if isinstance(step, TallyingStep):
            for name, total in step.tally(seen, corpus).items():
                corpus.tallies[name] = step.conclude(name, total, corpus.is_sample)
        if isinstance(step, GroupedStep) and step.keys(seen, corpus) is not None:
            rows = in_input_order(rows)
        rows = applied(step, rows, corpus)
    return rows


def schema_of(columns: Mapping[str, pa.DataType], steps: Sequence[Step]) -> pa.Schema:
    """These columns and those that the steps add. It raises if a step names one that is not there by then."""
    for step in steps:
        columns = {**columns, **step.adds}
        if missing := sorted({*step.reads, *step.writes} - columns.keys()):
            raise TypeError(f"{type(step).__name__} names the column {missing[0]}, which nothing before it adds.")
    return pa.schema(columns)
