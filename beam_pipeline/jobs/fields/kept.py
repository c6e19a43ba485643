"""`--keep`: a further column of the corpus, stored as text, a number or a label."""

import dataclasses

import pyarrow.compute as pc

from beam_pipeline.jobs.base import Batch, Encoder, Field
from beam_pipeline.jobs.fields import label
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.rows.counts import IndexCounts, within
from beam_pipeline.rows.findings import OF_RECORD, warn
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT, Rows, count_by
from tpuprep.errors import TpuprepError
from transforms.arrays import ArrayStep, TextInputStep
from transforms.labels import LabelStep


class Kept(Field):
    """`kind` is text, int, float or label. A blank text is empty, and a blank label is -1."""

    def __init__(self, name: str, kind: str, setup: Setup) -> None:
        self.name, self._kind, self._column = name, kind, OTHER_COLUMN + name
        self.columns, self.text_columns = {self._column: TEXT}, [self._column] if kind == "text" else []
        self.record_columns = [self._column]
        self._may_be_blank = bool(setup.change)
        self._classes = tuple(setup.earlier.tokens(name)) if setup.earlier and kind == "label" else None

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        filled = rows.filter(pc.not_equal(rows[self._column], ""))
        counts.longest[self._column] = min(len(filled), 1)
        if self._kind == "label":
            counts.labels.update({(self.name, value): count for value, count in count_by(filled, self._column).items()})

    def fit(self, counts: IndexCounts) -> Encoder:
        if not (counts.longest.get(self._column) or self._may_be_blank):
            raise TpuprepError(f"--keep names {self.name}, and no example has one. Check the name, or leave it out.")
        inputs = {self.name: self._column}
        if self._kind == "text":
            return Encoder(step=TextInputStep(self.name), plain_inputs=inputs, stored_texts=inputs)
        if self._kind == "label":
            step = LabelStep(self.name, self._classes or label.in_order(within(counts.labels, self.name)))
            return _KeptLabel(step=step, plain_inputs=inputs, vocabularies={self.name: label.vocabulary_of(step)})
        return Encoder(
            step=ArrayStep(self.name, "int64" if self._kind == "int" else "float32", (), None), plain_inputs=inputs
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _KeptLabel(Encoder):
    step: LabelStep

    def review(self, batch: Batch) -> Rows:
        sentence = (
            f"The {self.step.name} of {{count}}, such as {{example}}, is blank or not in its vocabulary, "
            "and is stored as -1."
        )
        return warn(batch.rows, batch.tensors[self.step.name] < 0, sentence, "example", column=OF_RECORD)
