"""Inspectors, and the inspection that a job makes with them.

Texts are judged as the rows are indexed. Clips are judged once they have been decoded, which is as they are written,
unless the user drops a kind of finding that needs their samples.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.fields.lengths import filterable
from beam_pipeline.rows.counts import IndexCounts, Norms, ShardCounts
from beam_pipeline.rows.findings import FOUND, OF_SOUND, Finding, Found, with_findings
from beam_pipeline.rows.table import TEXT, Rows, alive, codes, is_held, kept, reject_each, with_columns
from beam_pipeline.settings.findings import FindingSettings
from tpuprep.errors import UsageError, suggest
from tpuprep.manifest import Manifest


class Kind(NamedTuple):
    """A kind of finding. The lowest `rank` is the gravest, and is shown first. One `of_corpus` cannot be dropped.

    Nor can one that comes `by_model`, from `tpuprep score`.
    """

    title: str
    rank: int = 50
    of_corpus: bool = False
    by_model: bool = False


class Inspector:
    """Looks for some kinds of finding.

    Attributes:
        kinds: Those that it gives, by their names.
        reads: The columns that `tally` and `judge` need, beside those that every row has and the language.
        needs_audio: Whether those include what is measured of decoded clips.
    """

    kinds: Mapping[str, Kind] = {}
    reads: Collection[str] = ()
    needs_audio = False

    def tally(self, rows: Rows, norms: Norms) -> None:
        """Counts what is usual in these kept rows."""

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        """For kept rows, and the norms of the whole corpus."""
        return iter(())

    def count(self, rows: Rows, splits: Collection[str], counts: IndexCounts) -> None:
        """Counts what `of_corpus` needs to know of these kept rows."""

    def of_corpus(
        self, manifest: Manifest, index: IndexCounts, written: ShardCounts
    ) -> Iterator[tuple[str | None, Finding]]:
        """What concerns no one example, each with its split if it has one."""
        return iter(())


class ModelVerdicts(Inspector):
    """It only names the kind that `tpuprep score` gives."""

    def __init__(self, name: str, title: str) -> None:
        self.kinds = {name: Kind(title, 0, by_model=True)}


class Inspection:
    """All the inspectors of a job, the kinds that they know with the gravest first, and those that the user drops."""

    def __init__(self, settings: FindingSettings, inspectors: Sequence[Inspector]) -> None:
        kinds = {name: kind for inspector in inspectors for name, kind in inspector.kinds.items()}
        self.kinds = dict(sorted(kinds.items(), key=lambda item: item[1].rank))
        self.inspectors = inspectors if settings.findings else ()
        self.dropped, self._filter_eval = settings.drop_findings, settings.filter_eval
        self.needs_audio = bool(self._chosen(with_audio=True))
        self.drops_by_audio = any(inspector.kinds.keys() & set(self.dropped) for inspector in self._chosen(True))
        droppable = [name for name, kind in self.kinds.items() if not (kind.of_corpus or kind.by_model)]
        for name in (name for name in self.dropped if name not in droppable):
            cause = "is about the whole corpus" if name in kinds else f"is no finding of {settings.job}"
            if name in kinds and kinds[name].by_model:
                cause = "comes from `tpuprep score`, and goes with `tpuprep remove`"
            raise UsageError(
                f"--drop-findings has {name!r}, which {cause}.{suggest(name, droppable)} "
                f"Give any of: {', '.join(droppable)}."
            )

    def reads(self, with_audio: bool) -> set[str]:
        return {column for inspector in self._chosen(with_audio) for column in inspector.reads}

    def tally(self, rows: Rows, with_audio: bool) -> Norms:
        """By the inspectors that need audio, or by the others."""
        norms, judged = Norms(), kept(rows)
        if len(judged):
            for inspector in self._chosen(with_audio):
                inspector.tally(judged, norms)
        return norms

    def judge(self, rows: Rows, norms: Norms, with_audio: bool) -> Rows:
        """A held example keeps its findings in text. Those in audio are all made anew, since it may have a copy now."""
        if with_audio:
            rows = with_columns(rows, **{OF_SOUND: pa.nulls(len(rows), TEXT)})
        if not len(places := np.flatnonzero(alive(rows) & (with_audio | ~is_held(rows)))):
            return rows
        judged = rows if len(places) == len(rows) else rows.take(places)
        found = (each for inspector in self._chosen(with_audio) for each in inspector.judge(judged, norms))
        return self.noted(
            rows, ((int(places[row]), finding) for row, finding in found), OF_SOUND if with_audio else FOUND
        )

    def _chosen(self, with_audio: bool) -> list[Inspector]:
        return [inspector for inspector in self.inspectors if inspector.needs_audio == with_audio]

    def noted(self, rows: Rows, found: Iterable[Found], column: str = FOUND) -> Rows:
        """The rows with these findings. One of a kind that the user drops rejects its row."""
        may_go = filterable(rows, self._filter_eval) & ~is_held(rows)
        verdicts, noted = dict[int, tuple[str, str]](), []
        for row, finding in found:
            if finding.kind in self.dropped and may_go[row]:
                verdicts.setdefault(row, (finding.kind, finding.detail))
            noted.append((row, finding))
        return with_findings(reject_each(rows, verdicts), noted, column)


def by_language(rows: Rows) -> Iterator[tuple[str, np.ndarray, Rows]]:
    """Each language or pair of them, with the numbers of its rows, and those rows. It is "" if there are none."""
    if "language" not in rows.schema.names:
        yield "", np.arange(len(rows)), rows
        return
    numbers = codes(rows["language"])
    for places in (np.flatnonzero(numbers == number) for number in np.unique(numbers)):
        some = rows if len(places) == len(rows) else rows.take(places)
        yield some["language"][0].as_py() or "", places, some


def spaced(texts: Any, most: int) -> Any:
    """Up to `most` values of a column, evenly spread."""
    return texts.take(np.arange(0, len(texts), (len(texts) - 1) // most + 1 or 1))


def quoted(text: str, most: int = 60) -> str:
    return repr(text if len(text) <= most else f"{text[:most]}\u2026")
