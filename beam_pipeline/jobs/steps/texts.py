"""The steps that every job with texts takes."""

import pyarrow.compute as pc

from beam_pipeline.jobs.fields import placeholders
from beam_pipeline.jobs.fields.texts import Texts, is_blank, sampled
from beam_pipeline.jobs.pretrained.reference import control_pattern
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows.findings import warn
from beam_pipeline.rows.table import Rows, flags, kept, reject
from transforms.pretrained import PretrainedTokenizer


class CheckTexts(Step):
    """Rejects a row with a text that is empty, or that stands for a missing value."""

    def __init__(self, texts: Texts) -> None:
        self._columns = self.reads = texts.text_columns

    def reject_empty(self, rows: Rows, column: str) -> Rows:
        return reject(rows, is_blank(rows, column), "empty_text", f"the {column} is empty")

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for column in self._columns:
            rows = placeholders.reject_placeholders(self.reject_empty(rows, column), column)
        return rows


class CheckTokenizers(Step):
    """Stops the run if a published tokeniser, as the graph has it, disagrees with its library on a sample."""

    def __init__(self, texts: Texts) -> None:
        self._texts, self.reads = texts, texts.made_from

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        for side in self._texts.sides:
            if isinstance(side.tokenizer, PretrainedTokenizer) and len(sample := sampled(kept(rows))):
                reference, locations = self._texts.options.references[side.name], sample["location"].to_pylist()
                reference.check(side.tokenizer, self._texts.texts(sample, side), locations)
        return rows


class WarnOfOddTexts(Step):
    """Texts that are kept, and may not be meant as text."""

    def __init__(self, texts: Texts) -> None:
        self._sides, self.reads = texts.sides, texts.text_columns

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        locations = rows["location"]
        for side in self._sides:
            rows = placeholders.warn_of_doubtful(rows, side.column)
            if isinstance(side.tokenizer, PretrainedTokenizer):
                spells_one = flags(pc.match_substring_regex(rows[side.column], control_pattern(side.tokenizer)))
                sentence = (
                    f"The {side.column} of {{count}}, such as {{example}}, spells a token that steers the model, such "
                    "as its end. That is kept as ordinary text: if it is markup, remove it with --row-fn."
                )
                rows = warn(rows, spells_one, sentence, "example", lambda row: locations[row].as_py())
        return rows
