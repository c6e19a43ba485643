"""`--alphabet`: a filter for texts that have other characters than the user has listed."""

import re
import unicodedata

import tensorflow as tf

from beam_pipeline.jobs.fields.lengths import filterable
from beam_pipeline.jobs.fields.texts import Texts
from beam_pipeline.jobs.steps.base import Corpus, Step
from beam_pipeline.rows.table import Rows, reject
from tpuprep.errors import UsageError
from tpuprep.text_ops import any_token


class CheckAlphabet(Step):
    """`letters` may hold ranges, such as a-z. The space and any reserved tokens are always allowed."""

    filters = ("outside_alphabet",)

    def __init__(self, letters: str, texts: Texts, side_name: str) -> None:
        self._texts, self._side, self.reads = texts, texts.side(side_name), texts.made_from
        side, parts = self._side, [" "]
        for first, last in re.findall(r"(.)(?:-(.))?", unicodedata.normalize("NFC", letters), re.S):
            if last and last < first:
                raise UsageError(f"The alphabet has {first}-{last}, which is no range. Put a plain hyphen last.")
            if last:
                parts.append(f"{any_token((first,))}-{any_token((last,))}")
            else:
                parts.append(any_token((unicodedata.normalize("NFD" if side.cleaning.decomposes else "NFC", first),)))
        self._allowed = "|".join(filter(None, [any_token(side.tokenizer.reserved), f"[{''.join(parts)}]"]))

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        others = tf.strings.regex_replace(self._texts.normalised(rows, self._side), self._allowed, "").numpy()

        def detail(row: int) -> str:
            letters = "".join(dict.fromkeys(others[row].decode()))
            return f"the {self._side.column} has {letters[:20]!r}, which the alphabet lacks"

        return reject(rows, (others != b"") & filterable(rows, self._texts.filter_eval), "outside_alphabet", detail)
