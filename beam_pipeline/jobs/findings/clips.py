"""Findings in audio."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.findings import ratios
from beam_pipeline.jobs.findings.base import Inspector, Kind, by_language, quoted
from beam_pipeline.rows.counts import Norms, within
from beam_pipeline.rows.findings import Finding, Found
from beam_pipeline.rows.table import Rows, count_by, flags, is_noise
from tpuprep.manifest import TRAIN

_LONG_SILENCE_SECONDS = 10
_MOST_CLIPPED = 0.01
_MOST_TIMES_THE_USUAL_RATE = 2.5
_SLACK_SECONDS = 0.7  # A clip of one word may be mostly a pause.
_SYLLABIC = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}]"


class SoundInspector(Inspector):
    """One that judges what is measured of a clip. `said` is the column of its text or label."""

    needs_audio = True

    def __init__(self, clip: ClipField, said: str = "") -> None:
        self._prefix, self._rate, self._clip, self._said = (
            clip.options.prefix,
            clip.reader.rate,
            f"the {clip.noun}",
            said,
        )
        self.reads = [*sound.columns(self._prefix), *filter(None, [said])]

    def _measured(self, rows: Rows, name: str) -> np.ndarray:
        return rows[sound.column(self._prefix, name)].to_numpy()


class ClipInspector(SoundInspector):
    kinds = {
        "silent": Kind("Silent, or nearly so", 2),
        "clipped": Kind("Clipped", 3),
        "low_sample_rate": Kind("A lower sample rate than the rest", 4),
    }

    def tally(self, rows: Rows, norms: Norms) -> None:
        rates = count_by(rows, sound.column(self._prefix, "rate"))
        norms.sample_rates.update({(self._prefix, rate): count for rate, count in rates.items()})

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        names = ("level", "silence", "seconds", "clipped", "rate")
        levels, silences, seconds, clipped, rates = (self._measured(rows, name) for name in names)
        is_silent = levels < sound.SILENT_DB
        is_mostly = (silences >= _LONG_SILENCE_SECONDS) & (silences > seconds / 2)
        for row in np.flatnonzero((is_silent | is_mostly) & ~is_noise(rows)).tolist():
            level = round(float(levels[row]), 1)
            how = f"has a level of {level:g} dB" if is_silent[row] else f"is silent for {silences[row]:g} s"
            yield row, Finding("silent", level, f"{self._clip} of {seconds[row]:.1f} s {how}", -level)
        for row in np.flatnonzero(clipped > _MOST_CLIPPED).tolist():
            share = round(float(clipped[row]), 4)
            yield row, Finding("clipped", share, f"{share:.1%} of the samples of {self._clip} are clipped", share)
        # A rate that is lower than the rest, but no lower than the dataset's, loses nothing.
        usual = ratios.quantile(within(norms.sample_rates, self._prefix), 0.5)
        for row in np.flatnonzero(rates < min(usual, self._rate)).tolist():
            rate = int(rates[row])
            detail = f"{self._clip} has {rate:,} Hz, and the usual rate is {usual:,} Hz"
            yield row, Finding("low_sample_rate", rate, detail, -rate)


class SameAudio(SoundInspector):
    """Of equal clips, an evaluation example or else the first one read stands, and the others are findings."""

    kinds = {
        "leaked_audio": Kind("The same audio in two splits", 1),
        "duplicate_audio": Kind("The same audio twice", 5),
    }

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        _, groups, sizes = np.unique(self._measured(rows, "hash"), return_inverse=True, return_counts=True)
        places = np.flatnonzero((sizes[groups] > 1) & (self._measured(rows, "level") >= sound.SILENT_DB))
        names = ["id", "split", "input", "line", "location", *filter(None, [self._said])]
        names += {"batch"} & set(rows.schema.names)
        listed = dict(zip(places.tolist(), rows.select(names).take(places).to_pylist(), strict=True))

        def rank(row: int) -> tuple[Any, ...]:
            example = listed[row]
            return (
                groups[row],
                example["split"] == TRAIN,
                np.inf if example.get("batch") is None else example["batch"],
                example["input"],
                example["line"] or 0,
                example["location"],
                example["id"],
            )

        for _, equal in itertools.groupby(sorted(listed, key=rank), groups.__getitem__):
            first, *copies = equal
            other = listed[first]
            more = {"other_id": other["id"], "other_split": other["split"]}
            for row in copies:
                kind = "duplicate_audio" if listed[row]["split"] == other["split"] else "leaked_audio"
                detail = f"{self._clip} is the same as that of {other['id']} in {other['split']}"
                if differs := bool(self._said and listed[row][self._said] != other[self._said]):
                    detail += f", whose {self._said} is {quoted(other[self._said])}"
                yield row, Finding(kind, len(copies) + 1, detail, differs, more)


class SpeakingRate(SoundInspector):
    """Scripts with one character for a syllable have a usual rate of their own, even if no language is given."""

    kinds = {"speaking_rate": Kind("Too much or too little text for the clip", 10)}

    def tally(self, rows: Rows, norms: Norms) -> None:
        for group, _, characters, seconds in self._groups(rows):
            ratios.tally(group, characters / seconds, norms)

    def judge(self, rows: Rows, norms: Norms) -> Iterator[Found]:
        for group, places, characters, seconds in self._groups(rows):
            if not (usual := ratios.usual(group, norms)):
                continue
            # Silence needs no text, and yet may hold speech that is very quiet.
            needed, sounding = (
                characters / usual.ratio + _SLACK_SECONDS,
                seconds - self._measured(rows, "silence")[places],
            )
            distances = np.log(np.maximum(needed / (seconds + _SLACK_SECONDS), (sounding + _SLACK_SECONDS) / needed))
            for row in np.flatnonzero(distances > np.log(_MOST_TIMES_THE_USUAL_RATE)).tolist():
                rate = round(float(characters[row] / seconds[row]), 2)
                detail = (
                    f"the {self._said} has {characters[row]:,} characters for {seconds[row]:.1f} s, "
                    f"which is {rate:g} a second where {usual.ratio:.1f} is usual"
                )
                yield int(places[row]), Finding("speaking_rate", rate, detail, float(distances[row]))

    def _groups(self, rows: Rows) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        for language, places, some in by_language(rows):
            texts, seconds = some[self._said], self._measured(some, "seconds")
            characters, is_syllabic = (
                pc.utf8_length(texts).to_numpy(),
                flags(pc.match_substring_regex(texts, _SYLLABIC)),
            )
            for name, chosen in (("letters", ~is_syllabic), ("syllables", is_syllabic)):
                chosen = chosen & (characters > 0)
                yield f"{language} {name}", places[chosen], characters[chosen], seconds[chosen]
