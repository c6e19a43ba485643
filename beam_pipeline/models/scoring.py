"""`score` on one table of a catalog's rows: its tasks, and then its scores and findings."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.fields import sound
from beam_pipeline.models import calibration, clips, scores
from beam_pipeline.models.hearing import Heard
from beam_pipeline.models.tasks import ModelTask, name_for, saved_result
from beam_pipeline.rows import spill
from beam_pipeline.rows.findings import OF_SCORE, Finding, with_findings
from beam_pipeline.rows.scores import HEARD, SCORES, WRONG_TRANSCRIPT, WRONG_TRANSLATION
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import Rows, codes, numbers, present, with_cells

_PAIRS_IN_A_TASK, _CLIPS_IN_A_TASK = 500, 16
_BANDS_OF_SECONDS, _BANDS_OF_BYTES = (2, 6), (30, 80)  # Each is calibrated by itself, if it has enough examples.
_PLACE = "place in table"


@dataclasses.dataclass(frozen=True)
class Scoring:
    """`clips` is None for translation.

    Attributes:
        language: That of the examples that have none of their own, if it is known.
        task: Whisper's: whether the transcripts are translations.
        keeps_scores: Whether those that the catalog has are of this model.
    """

    clips: clips.CatalogClips | None
    language: str
    task: str
    keeps_scores: bool

    def are_wanted(self, rows: Rows) -> np.ndarray:
        return ~present(rows, "score") | (not self.keeps_scores)

    def in_tasks(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """What the tasks need of the rows that are to be scored, and the number of each one's task."""
        names = ["transcript", *clips.COLUMNS] if self.clips else ["source", "target"]
        order = ["audio", "start"] if self.clips else ["input", "line", "location"]
        spoken = _languages(rows)
        rows = rows.append_column(_PLACE, pa.array(np.arange(len(rows)))).append_column("spoken", spoken)
        rows = rows.filter(self.are_wanted(rows)).sort_by([(name, "ascending") for name in ("spoken", *order, "id")])
        sizes, most = np.bincount(codes(rows["spoken"])), _CLIPS_IN_A_TASK if self.clips else _PAIRS_IN_A_TASK
        counts = -(-sizes // most)
        tasks = [
            first + np.arange(size) * count // size
            for size, count, first in zip(sizes, counts, np.cumsum(counts) - counts, strict=True)
        ]
        return rows.select([*names, "spoken", _PLACE]), np.concatenate([np.zeros(0, int), *tasks])

    def task_for(self, group: int, piece: SpilledRows) -> ModelTask:
        rows = spill.load([piece])
        return _Listening(group, rows, self) if self.clips else _Reading(group, rows)


class _Reading(ModelTask):
    method, stage = "embed", "scored"

    def __init__(self, group: int, rows: Rows) -> None:
        self.group, self.amount, self._places = group, len(rows), rows[_PLACE].to_pylist()
        self._texts = rows["source"].to_pylist() + rows["target"].to_pylist()
        self.name = name_for(*self._texts, *self._places)

    def arguments(self) -> tuple[Any, ...]:
        return (list(dict.fromkeys(self._texts)),)

    def result(self, output: np.ndarray) -> dict[str, Any]:
        distinct = {text: number for number, text in enumerate(dict.fromkeys(self._texts))}
        vectors = output[[distinct[text] for text in self._texts]]
        return {"places": self._places, "values": scores.of_pairs(*np.split(vectors, 2))}


class _Listening(ModelTask):
    method, stage = "transcribe", "scored"

    def __init__(self, group: int, rows: Rows, scoring: Scoring) -> None:
        self.group, self.amount, self._rows, self._scoring = group, len(rows), rows.to_pylist(), scoring
        self._language = self._rows[0]["spoken"] or scoring.language
        known_by, root = (
            ("transcript", "audio", sound.column("", "hash"), _PLACE),
            scoring.clips and scoring.clips.audio_root,
        )
        self.name = name_for(self._language, root, *(row[name] for row in self._rows for name in known_by))

    def arguments(self) -> tuple[Any, ...]:
        assert self._scoring.clips is not None
        found = [(row, clip) for row in self._rows if (clip := self._scoring.clips.of(row)) is not None]
        self._rows = [row | {"audio": path} for row, (_, path) in found]
        return [samples for _, (samples, _) in found], self._language, self._scoring.task

    def result(self, output: list[Heard]) -> dict[str, Any]:
        if self._scoring.task == "translate":
            output = [heard._replace(language="en") for heard in output]
        found = scores.of_transcripts([row["transcript"] for row in self._rows], output)
        values = [
            (*three, heard.text, row["audio"]) for three, heard, row in zip(found, output, self._rows, strict=True)
        ]
        lost = {"reason": "missing"} if len(self._rows) < self.amount else {}
        return {"places": [row[_PLACE] for row in self._rows], "values": values} | lost


def with_scores(rows: Rows, results: Iterable[str], scoring: Scoring) -> Rows:
    """`results` are the files of the table's tasks. A clip that has moved gets its new path, to be played from."""
    names = [*SCORES, *([HEARD, "audio"] if scoring.clips else [])]
    cells = np.full((len(rows), len(names)), None)
    if scoring.clips:
        cells[:, -1] = rows["audio"].to_pylist()
    for result in map(saved_result, results):
        for place, values in zip(result["places"], result["values"], strict=True):
            cells[place] = [round(value, 4) if isinstance(value, float) else value for value in values]
    columns = {name: pa.array(cells[:, n], rows.schema.field(name).type) for n, name in enumerate(names)}
    return with_cells(rows, scoring.are_wanted(rows), **columns)


def tally(rows: Rows) -> calibration.Tally:
    counts: calibration.Tally = collections.Counter()
    for place, name in enumerate(SCORES):
        some = rows.filter(present(rows, name))
        keys = _languages(some).to_pylist(), _bands(some).tolist(), calibration.step_of(numbers(some, name)).tolist()
        counts.update((language, band, place, step) for language, band, step in zip(*keys, strict=True))
    return counts


def with_verdicts(rows: Rows, languages: Mapping[str, Mapping[str, Any]]) -> Rows:
    """All are given anew, since more examples may have moved the cuts."""

    def verdicts() -> Iterator[tuple[int, Finding]]:
        listed = zip(_languages(rows).to_pylist(), _bands(rows).tolist(), rows["score"].to_pylist(), strict=True)
        for row, (language, band, score) in enumerate(listed):
            if score is not None and (cut := languages[language]["cuts"][band]) is not None and score < cut:
                detail = f"its score is {score:.2f}, and below {cut:.2f} a label is more likely wrong than right"
                if HEARD not in rows.schema.names:
                    yield row, Finding(WRONG_TRANSLATION, score, detail, -score)
                else:
                    yield row, Finding(WRONG_TRANSCRIPT, score, detail, -score, {HEARD: rows[HEARD][row].as_py()})

    return with_findings(with_cells(rows, np.ones(len(rows), bool), **{OF_SCORE: None}), verdicts(), OF_SCORE)


def _languages(rows: Rows) -> pa.Array | pa.ChunkedArray:
    return rows["language"].fill_null("") if "language" in rows.schema.names else pa.repeat("", len(rows))


def _bands(rows: Rows) -> np.ndarray:
    if HEARD in rows.schema.names:
        return np.searchsorted(_BANDS_OF_SECONDS, numbers(rows, sound.column("", "seconds")))
    return np.searchsorted(_BANDS_OF_BYTES, pc.binary_length(rows["source"]).to_numpy())
