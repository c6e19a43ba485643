"""Labelled clips."""

import dataclasses
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.hashing import string_tensor
from beam_pipeline.jobs import clips
from beam_pipeline.jobs.audio import AudioJob, Track
from beam_pipeline.jobs.base import Batch, as_lists
from beam_pipeline.readers.audio_table import AudioTable
from beam_pipeline.readers.base import rejected
from beam_pipeline.readers.huggingface import HuggingFace
from beam_pipeline.readers.label_folders import NOISE, LabelFolders
from beam_pipeline.readers.speech_commands import SpeechCommands
from beam_pipeline.reuse import Earlier
from beam_pipeline.rows import Row, Rows, Tally, alive, count_by, flags, kept, present, reject, under, with_columns
from beam_pipeline.settings import KeywordsSettings
from beam_pipeline.tables.base import TEXT
from tpuprep.errors import TpuprepError
from tpuprep.manifest import TRAIN
from transforms.labels import SILENCE, UNKNOWN, LabelPart
from transforms.recipe import Part


class KeywordsJob(AudioJob):
    readers = (SpeechCommands, HuggingFace, LabelFolders, AudioTable)

    def __init__(self, settings: KeywordsSettings, earlier: Earlier | None) -> None:
        values = dataclasses.asdict(settings) | {"features": settings.features or "stft"}
        super().__init__(settings, earlier, [Track.create("", values, 1)])
        self.filters |= {"other_class", "too_long"}
        extras = [SILENCE] * settings.silence + [UNKNOWN] * settings.unknown
        self._classes = tuple(dict.fromkeys([*map(_tidied, settings.classes), *extras])) if settings.classes else None
        if earlier:
            self._classes = tuple(earlier.tokens("label"))

    def columns(self) -> dict[str, pa.DataType]:
        return super().columns() | {"label": TEXT, "noise": pa.bool_()}

    def admit(self, rows: Rows) -> Rows:
        labels = [_tidied(label or "") for label in rows["label"].to_pylist()]
        rows = with_columns(rows, label=labels)
        unusable = flags(pc.match_substring_regex(rows["label"], r"^$|[\x00-\x1f]"))
        rows = reject(rows, unusable, "no_label", "the label is empty, or holds a line break or a control character")
        if self._classes is None:
            return rows
        others = ~flags(pc.is_in(rows["label"], pa.array(self._classes, TEXT)))
        if UNKNOWN in self._classes:
            return with_columns(
                rows, label=[UNKNOWN if other else label for label, other in zip(labels, others, strict=True)]
            )
        if self.settings.classes:
            return reject(rows, others, "other_class", lambda row: f"{labels[row]} is not among --classes")
        return reject(rows, others, "unknown_label", lambda row: f"the reused transform has no label {labels[row]}")

    @property
    def probes(self) -> bool:
        return self.settings.silence or self.settings.long_clips != "trim"

    def probe(self, rows: Rows, splits: Mapping[str, int]) -> Rows:
        (track,), noise = self.tracks, flags(rows["noise"])
        windowed = noise | (self.settings.long_clips == "window")
        if self.settings.long_clips == "reject":
            rows = self.refuse_long_clips(clips.with_lengths(rows, track.part, alive(rows) & ~noise, False), track)
        # Decoded whole, so that no window can fail after its input has been counted as written.
        listed = clips.with_lengths(rows, track.part, alive(rows) & windowed, thorough=True).to_pylist()
        return pa.Table.from_pylist([out for row in listed for out in self._windows(row, splits)], rows.schema)

    def _windows(self, row: Row, splits: Mapping[str, int]) -> Iterator[Row]:
        size, rate, samples = self.tracks[0].part.samples, self.tracks[0].rate, row["samples"]
        row["samples"] = None
        if row["reason"] or samples is None or (samples <= size and not row["noise"]):
            yield row
            return
        # A last piece of under half a window would be a label on next to nothing.
        count = samples // size if row["noise"] else (samples + size // 2) // size
        if not count:
            yield rejected(row, "too_short", "the noise is shorter than one window")
        # Each split gets one unbroken stretch of a noise file, in proportion to its size.
        names = sorted(splits, key=lambda name: (name != TRAIN, name))
        ends = np.cumsum([splits[name] for name in names]) / max(sum(splits.values()), 1)
        for number in range(count):
            window = {
                "id": f"{row['id']}#{number}",
                "window": number,
                "start": (row["start"] or 0) + number * size / rate,
            }
            window["duration"] = min(size, samples - number * size) / rate
            if row["noise"] and row["split"] == TRAIN and names:
                window["split"] = names[int(np.searchsorted(ends, (number + 0.5) / count))]
            yield row | window

    def survey(self, rows: Rows) -> Tally:
        return super().survey(rows) + count_by(rows, ("labels",), "label")

    def resolve(self, survey: Tally) -> dict[str, Any]:
        found = under(survey, "labels")
        if not self.earlier:
            for name in self.settings.classes:
                if _tidied(name) not in found:
                    raise TpuprepError(
                        f"--classes names {name!r}, but no usable clip has that label. Check its spelling."
                    )
            if self.settings.silence and SILENCE not in found:
                raise TpuprepError(
                    f"--silence needs audio in a folder named {NOISE}. Add that, or leave the option out."
                )
        return super().resolve(survey) | {"one_hot": self.settings.one_hot or "stored"}

    def parts(self) -> list[Part]:
        return [*super().parts(), LabelPart(self._classes, self.settings.one_hot != "on-load")]

    def fixed_labels(self) -> Sequence[str] | None:
        return self._classes

    def for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        return self.clips_for_analysis(rows) | {"label": as_lists(rows["label"])}

    def for_graph(self, rows: Rows) -> Batch:
        rows, tensors = self.clips_for_graph(rows)
        return Batch(rows, tensors | {"label": string_tensor(kept(rows)["label"])})

    def review(self, batch: Batch) -> tuple[Rows, Tally]:
        rows = batch.rows
        tally = self.clip_tally(batch, alive(rows)) + Tally(("label", name) for name in rows["label"].to_pylist())
        whole = ~present(rows, "window")
        return rows, tally + Tally({("trimmed",): int((flags(rows["cut"]) & whole).sum())})


def _tidied(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())
