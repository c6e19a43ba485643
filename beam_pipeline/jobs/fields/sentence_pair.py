"""A sentence and its translation."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.base import Batch, Encoder
from beam_pipeline.jobs.fields.lengths import filterable
from beam_pipeline.jobs.fields.texts import Texts, TextsEncoder
from beam_pipeline.jobs.fields.tokenizer_setup import TextOptions
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.rows.counts import IndexCounts, ShardCounts
from beam_pipeline.rows.table import Rows, flags, reject, with_columns
from tpuprep.errors import counted
from tpuprep.manifest import TRAIN, Manifest

DEFAULT_MAX_LENGTH = 128
_DEFAULT_WITH_PROMPT = 512
_MOST_CUT = 0.02


class SentencePair(Texts):
    """With `truncate`, a training pair that is too long is cut."""

    def __init__(self, options: TextOptions, setup: Setup, truncate: bool) -> None:
        super().__init__(options, setup)
        self._truncate = truncate
        usual = _DEFAULT_WITH_PROMPT if self.is_one_sequence else DEFAULT_MAX_LENGTH
        self.max_length = options.max_length or min(usual, options.model_limit or usual)
        self.limit = self.length_limit(self.max_length, "too_long")
        self.columns["needed"] = pa.float64()
        self.measures = {**self.measures, "cut": pa.bool_()}

    def written_in(self, language: str, side: str) -> str:
        return language.split("-")[side == "target"]

    def needed(self, lengths: Sequence[np.ndarray]) -> np.ndarray:
        """The length that each pair needs, given those of its sides."""
        return (np.sum if self.is_one_sequence else np.max)(lengths, axis=0)

    def refuse_long(self, rows: Rows, needed: np.ndarray) -> Rows:
        return self.limit.apply(
            rows, np.where(filterable(rows, self.filter_eval), 0, needed) if self._truncate else needed
        )

    def fit(self, counts: IndexCounts) -> Encoder:
        step = self.sequence_step(self.max_length, masks=True, count_overlong=self._truncate)
        bucketed = [name for info in step.inputs().values() for name in info["outputs"]]
        return _PairEncoder(**self.encoder_arguments(counts, step, self.max_length), bucketed=bucketed)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PairEncoder(TextsEncoder):
    field: SentencePair

    def review(self, batch: Batch) -> Rows:
        rows, field, lengths = batch.rows, self.field, []
        for side in field.sides:
            length = self.lengths(batch, side)
            rows = reject(rows, length == side.specials, "empty_text", f"the {side.column} has no tokens")
            # The graph cuts to fit, so only a full row can have been longer.
            lengths.append(np.maximum(length, field.token_counts(rows, side, length == field.max_length)[0]))
        needed = field.needed(lengths)
        return with_columns(field.refuse_long(rows, needed), cut=needed > field.max_length)

    def count(self, rows: Rows, counts: ShardCounts) -> None:
        super().count(rows, counts)
        counts.shortened += int(flags(rows["cut"]).sum())

    def warnings(self, manifest: Manifest, index: IndexCounts, written: ShardCounts) -> Iterator[str]:
        for name, split in manifest["splits"].items():
            if split["shortened"] > (_MOST_CUT * split["inputs"] if name == TRAIN else 0):
                fixed_by = self.field.limit.fixed_by
                advice = f"{fixed_by} holds no more" if fixed_by else "try a larger --max-length"
                yield f"{counted(split['shortened'], 'pair')} of {name} had to be cut: {advice}."
        yield from super().warnings(manifest, index, written)
