"""The steps of a clip's transcript, and of any translation of it."""

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.jobs.fields.texts import is_blank
from beam_pipeline.jobs.fields.transcript import Transcript
from beam_pipeline.jobs.fields.translations import ORIGINAL, Translations
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.jobs.steps.texts import CheckTexts
from beam_pipeline.jobs.steps.training import trained_in
from beam_pipeline.readers.base import TRANSLATION
from beam_pipeline.rows.table import OTHER_COLUMN, Rows, alive, present, reject, with_columns


class PlaceTranslations(Step):
    """Puts each row's translation into the job's column for it."""

    def __init__(self, translations: Translations) -> None:
        self._translations = translations
        self.reads = self.writes = ["transcript", *translations.columns]

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        texts = pc.coalesce(rows[TRANSLATION], rows[OTHER_COLUMN + self._translations.name])
        if self._translations.replaces:
            return with_columns(rows, transcript=texts, **{ORIGINAL: rows["transcript"].fill_null("")})
        return with_columns(rows, **{TRANSLATION: texts})


class CheckTranscript(CheckTexts):
    """A clip has no speech if its transcript is there and is empty. Only then may its translation be empty too."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._keeps_empty = transcript.options.keep_empty
        self._spoken = ORIGINAL if transcript.translations and transcript.translations.replaces else "transcript"
        self.reads, self.writes = {*self.reads, self._spoken}, transcript.text_columns

    def reject_empty(self, rows: Rows, column: str) -> Rows:
        blank = is_blank(rows, column)
        if not self._keeps_empty:
            advice = "; if the clip has no speech, pass --keep-empty" * (column == "transcript")
            return reject(rows, blank, "empty_text", f"the {column} is empty{advice}")
        rows = reject(rows, ~present(rows, "transcript"), "empty_text", "it has no transcript, not even an empty one")
        rows = reject(rows, blank & ~is_blank(rows, self._spoken), "empty_text", "the translation is empty")
        return with_columns(rows, **{column: pc.if_else(blank, "", rows[column])}) if blank.any() else rows


class MeasureTranscript(Step):
    """Both sides are padded to one length. CTC is for the first, which is the transcript."""

    writes = ("tokens", "needed")

    def __init__(self, transcript: Transcript, is_limit_chosen: bool) -> None:
        self._transcript, self.reads = transcript, [*transcript.made_from, "length", "needed"]
        self.filters = ["transcript_too_long"] * is_limit_chosen

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        transcript = self._transcript.with_trained(trained_in(corpus))
        found = [transcript.token_counts(rows, side, alive(rows)) for side in transcript.sides]
        may_be_empty = (found[0][0] == transcript.sides[0].specials) & transcript.options.keep_empty
        for side, (tokens, _) in zip(transcript.sides, found, strict=True):
            has_none = (tokens == side.specials) & ~may_be_empty
            rows = reject(rows, has_none, "empty_text", f"the {side.column} has no tokens")
        rows = with_columns(rows, tokens=(longest := np.max([tokens for tokens, _ in found], axis=0)))
        if transcript.most_tokens:
            rows = transcript.length_limit(transcript.most_tokens, "transcript_too_long").apply(rows, longest)
        return transcript.reject_unalignable(rows, np.add(*found[0]))
