"""The texts of an example, which become token ids. They are one field, since they may share a vocabulary."""

import collections
import copy
import dataclasses
import json
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from beam_pipeline.jobs.base import Batch, Encoder, Field, Vocabulary
from beam_pipeline.jobs.buckets import buckets_for
from beam_pipeline.jobs.fields import placeholders
from beam_pipeline.jobs.fields.lengths import LengthLimit, count_lengths
from beam_pipeline.jobs.fields.tokenizer_setup import TextOptions
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.jobs.user.cleaning import as_it_came
from beam_pipeline.jobs.vocabularies import unknown
from beam_pipeline.jobs.vocabularies.pieces import suits_fast_op
from beam_pipeline.rows.counts import IndexCounts, ShardCounts, TokenCounts
from beam_pipeline.rows.hashing import string_tensor
from beam_pipeline.rows.table import OTHER_COLUMN, TEXT, Rows, flags, numbers, with_columns
from tpuprep.cleaning import is_turkic
from tpuprep.errors import TpuprepError
from tpuprep.manifest import Manifest
from tpuprep.vocabulary import as_ranges
from transforms.pretrained import PretrainedTokenizer
from transforms.sequences import OWN_LANGUAGE, SHARED, SequenceStep, Side
from transforms.text import WHITESPACE
from transforms.tokenizers import Tokenizer, count_tokens, token_ids

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{4}"
# A side's ids with any start and end, how many of them are unknown and, for a sample of the rows, as which texts.
_MEASURES = {"tokens": pa.int32(), "unknown": pa.int32(), "unknown_texts": TEXT}
_SAMPLED_ROWS = 200
_UNKNOWNS_NAMED = 100
_ROWS_SEARCHED_FOR_UNKNOWNS = 32
_TOKENISED_AT_ONCE = 10_000
_MOST_UNKNOWN_WITHOUT_A_WARNING = 0.05
_MOST_UNKNOWN_TO_A_MODEL = 0.005  # It has hardly seen the unknown token, and would learn to say it.


# The vocabulary and the model that were trained, by side.
Trained = dict[str, tuple[bytes | None, bytes | None]]


class Texts(Field):
    """What translation and asr share. A subclass gives `fit`.

    `made_from` are the columns that go into what a tokeniser is given.
    """

    def __init__(self, options: TextOptions, setup: Setup) -> None:
        self.options, self.sides, self.filter_eval = options, options.sides, setup.filter_eval
        self.reused, self._way_out = setup.earlier is not None, setup.earlier and setup.earlier.way_out
        self.columns: dict[str, pa.DataType] = {side.column: TEXT for side in self.sides} | {"length": pa.int32()}
        self.text_columns = self.identity_columns = [side.column for side in self.sides]
        self.measures = {f"{side.name}_{name}": kind for side in self.sides for name, kind in _MEASURES.items()}
        self.changes_dataset = bool(setup.change)
        self.needs_train = any(side.tokenizer.vocabulary is None for side in self.sides)
        self._fixed = [side.name for side in self.sides if side.tokenizer.vocabulary is not None]
        self._of_model = list(setup.model.sides) if setup.model else []
        self._open_columns = setup.open_columns
        self.raw_text = setup.texts_of_column(self.text_columns)
        self.made_from = [*self.text_columns, *(OTHER_COLUMN + name for name in setup.kept)]
        self.made_from += [side.written_in.column for side in self.sides if side.written_in.input]
        self.made_from += [name for side in self.sides for name in side.wording.inputs]
        self.is_one_sequence = bool(setup.model and setup.model.is_decoder)

    def side(self, name: str) -> Side:
        return next(side for side in self.sides if side.name == name)

    def written_in(self, language: str, side: str) -> str:
        """The language of one side, given the row's. Translations of speech count as one language."""
        return language if side == "target" else ""

    def is_changed(self, side: Side) -> bool:
        """Whether `cleaned` may give another text than came."""
        language = side.written_in
        return self.raw_text is not as_it_came or bool(
            side.cleaning.edits or language.input or is_turkic(language.code)
        )

    def cleaned(self, rows: Rows, side: Side) -> tf.Tensor:
        """The text as the user's function and their cleaning leave it."""
        language = side.written_in
        languages = {language.input: string_tensor(rows[language.column])} if language.input else {}
        return side.cleaned(self.raw_text(rows, side.column), languages)

    def texts(self, rows: Rows, side: Side) -> tf.Tensor:
        """What the tokeniser is given."""
        return side.worded(self.cleaned(rows, side), {name: string_tensor(rows[name]) for name in side.wording.inputs})

    def normalised(self, rows: Rows, side: Side) -> tf.Tensor:
        """What is compared. It has no prefix, so that a holdout does not depend on one."""
        starts = range(0, max(len(rows), 1), _TOKENISED_AT_ONCE)
        texts = (self.cleaned(rows.slice(start, _TOKENISED_AT_ONCE), side) for start in starts)
        return tf.concat([(side.casing or side.tokenizer).normalised(some) for some in texts], 0)

    def length_limit(self, limit: int, reason: str) -> LengthLimit:
        fixed_by = "the reused graph" if self.reused else "the model" if limit == self.options.model_limit else None
        return LengthLimit(limit, "tokens", "--max-length", fixed_by, reason, self.filter_eval)

    def token_counts(self, rows: Rows, side: Side, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the chosen rows, the tokens with any start and end, and the repeats among them; 0 for other rows."""
        lengths, repeats = np.zeros((2, len(rows)), np.int64)
        places = np.flatnonzero(chosen)
        for start in range(0, len(places), _TOKENISED_AT_ONCE):
            some = places[start : start + _TOKENISED_AT_ONCE]
            found, repeats[some] = count_tokens(self.texts(rows.take(some), side), side.tokenizer)
            lengths[some] = found.numpy() + side.specials
        return lengths, repeats

    def count(self, rows: Rows, counts: IndexCounts) -> None:
        sample = sampled(rows)
        for side in self.sides:
            counts.sampled_texts[side.name] += len(sample)
            counts.unspaced_texts[side.name] += int(
                flags(pc.match_substring_regex(sample[side.column], _UNSPACED)).sum()
            )
            placeholders.count_not_text(sample, side.column, counts)
            if side.name in self._fixed:
                ids = token_ids(self.texts(sample, side), side.tokenizer)
                lengths = ids.row_lengths().numpy() + side.specials
                measured = self.with_token_counts(sample, side, ids.to_tensor(-1).numpy(), lengths)
                self.count_tokens(measured, side, counts.sampled_tokens)

    def with_token_counts(self, rows: Rows, side: Side, ids: np.ndarray, lengths: np.ndarray) -> Rows:
        """Adds one side's measures. `ids` are the rows', padded, and without a start token."""
        unknowns = np.count_nonzero(ids == side.tokenizer.unk_id, axis=1)
        texts = collections.defaultdict[int, list[str]](list)
        if len(some := np.flatnonzero(unknowns)[:_ROWS_SEARCHED_FOR_UNKNOWNS]):
            found = unknown.unknown_tokens(side.tokenizer, self.texts(rows.take(some), side), ids[some].tolist())
            for number, token in found:
                texts[some[number]].append(token[:60])
        cells = np.full(len(rows), None)
        cells[list(texts)] = [json.dumps(tokens, ensure_ascii=False) for tokens in texts.values()]
        values = lengths.astype(np.int32), unknowns.astype(np.int32), pa.array(cells, TEXT)
        return with_columns(rows, **{f"{side.name}_{name}": v for name, v in zip(_MEASURES, values, strict=True)})

    def count_tokens(self, rows: Rows, side: Side, counts: TokenCounts) -> None:
        counts.all[side.name] += int(numbers(rows, f"{side.name}_tokens").sum()) - side.specials * len(rows)
        counts.unknown[side.name] += int(numbers(rows, f"{side.name}_unknown").sum())
        cells = rows[f"{side.name}_unknown_texts"]
        found = collections.Counter(token for cell in cells.drop_null().to_pylist() for token in json.loads(cell))
        has_languages = found and "language" in rows.schema.names
        languages = rows["language"].filter(cells.is_valid()).unique().to_pylist() if has_languages else []
        for name in [side.name, *([unknown.in_language(side.name, *languages)] if len(languages) == 1 else [])]:
            counts.unknown_by_text.update({(name, token): n for token, n in found.most_common(_UNKNOWNS_NAMED)})

    def untrained(self) -> list[tuple[str, ...]]:
        names = tuple(side.name for side in self.sides if side.tokenizer.untrained)
        return [names] if names and self.options.shared_vocab else [(name,) for name in names]

    def with_trained(self, trained: Trained) -> Self:
        def completed(side: Side) -> Side:
            vocabulary, model = trained[side.name]
            fast = model is not None and suits_fast_op(model)
            tokenizer = dataclasses.replace(side.tokenizer, vocabulary=vocabulary, model=model, fast=fast)
            return dataclasses.replace(side, tokenizer=tokenizer)

        field = copy.copy(self)
        field.sides = tuple(completed(side) if side.name in trained else side for side in self.sides)
        return field

    def encoder_arguments(self, counts: IndexCounts, step: SequenceStep, longest: int) -> dict[str, Any]:
        """What every text encoder is made from. `longest` is the full length of what is bucketed."""
        for side in self.sides:
            placeholders.refuse_no_text(counts, side.column, counts.sampled_texts[side.name], self._open_columns)
        self.refuse_unknowns(counts.sampled_tokens)
        buckets = buckets_for(counts, self.options.buckets, self.options.bucket_boundaries, longest)
        settings = {
            f"{side.name}_tokenizer": None if side.name in self.options.references else side.tokenizer.name
            for side in self.sides
        }
        one_hot = "stored" if self.options.store_one_hot else "on-load"
        return {
            "field": self,
            "step": step,
            "plain_inputs": {name: name for name in step.inputs()},
            "stored_texts": {f"{side.name}_text": side.column for side in self.sides},
            "vocabularies": {side.name: self._vocabulary(side) for side in self.sides},
            "buckets": buckets,
            "format_version": 3 if self.is_one_sequence else 2 if self.options.references else 1,
            "settings": settings
            | {"max_length": step.max_length, "one_hot": one_hot, "buckets": None, "bucket_boundaries": buckets},
        }

    def sequence_step(self, max_length: int, masks: bool, count_overlong: bool) -> SequenceStep:
        return SequenceStep(
            sides=self.sides,
            max_length=max_length,
            masks=masks,
            store_one_hot=self.options.store_one_hot,
            vocab_size=self.options.vocab_size,
            min_count=self.options.min_count,
            shared_vocab=self.options.shared_vocab,
            count_overlong=count_overlong,
            is_one_sequence=self.is_one_sequence,
        )

    def refuse_unknowns(self, counts: TokenCounts) -> None:
        """Stops if an imported or reused vocabulary lacks most of the tokens."""
        for side in (side for side in self.sides if side.name in self._fixed):
            if (rate := counts.unknown[side.name] / max(counts.all[side.name], 1)) > self.options.max_unknown_rate:
                vocabulary = "the reused vocabulary" if self.reused else self.options.imported[side.name]
                raise TpuprepError(
                    f"{rate:.0%} of the {side.name} tokens are not in "
                    f"{vocabulary}{unknown.evidence(counts, side.name)}: "
                    f"{self.remedy_for_unknowns(side, counts)}. If that is meant, pass --max-unknown-rate 1."
                )

    def remedy_for_unknowns(self, side: Side, counts: TokenCounts, size: int = 0) -> str:
        if side.name in self._of_model:
            return unknown.remedy_for_model(side.tokenizer)
        if self.reused:
            return f"write the text as the earlier dataset's was, which --row-fn can do, or {self._way_out}"
        if side.name in self._fixed:
            return unknown.remedy_for_imported(side.tokenizer, side.name, counts)
        return unknown.remedy_for_learned(
            side.tokenizer, side.name, size >= self.options.vocab_size, self.options.min_count
        )

    def _vocabulary(self, side: Side) -> Vocabulary:
        tokenizer = side.tokenizer
        names = [
            field.name for field in dataclasses.fields(Tokenizer) if field.name not in ("kind", "vocabulary", "model")
        ]
        info = {"tokenizer": tokenizer.kind, "model": None, **{name: getattr(tokenizer, name) for name in names}}
        if not isinstance(tokenizer, PretrainedTokenizer):
            asset = SHARED if self.options.shared_vocab else side.name
            return Vocabulary(info, tokenizer.vocabulary, asset, tokenizer.model)
        info["start_id"] = None if tokenizer.start_id == OWN_LANGUAGE else tokenizer.start_id
        info |= {"control_ids": as_ranges(tokenizer.control_ids), "leading_space": tokenizer.leading_space}
        files = self.options.files.get(side.name)
        return Vocabulary(info, tokenizer.vocabulary, files=files.contents if files else {})


def is_blank(rows: Rows, column: str) -> np.ndarray:
    return ~flags(pc.match_substring_regex(rows[column], f"[^{WHITESPACE}]"))


def sampled(rows: Rows) -> Rows:
    return rows.take(np.arange(0, len(rows), len(rows) // _SAMPLED_ROWS + 1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextsEncoder(Encoder):
    field: Texts

    def lengths(self, batch: Batch, side: Side) -> np.ndarray:
        """Each row's ids, with any start and end."""
        stored = batch.tensors.get(f"{side.name}_length")
        return batch.tensors[f"{side.name}_mask"].sum(1) if stored is None else stored

    def measure(self, batch: Batch) -> Rows:
        rows = batch.rows
        for side in self.field.sides:
            ids = batch.tensors[f"{side.name}_ids"][:, len(side.before) :]
            rows = self.field.with_token_counts(rows, side, ids, self.lengths(batch, side))
        return rows

    def count(self, rows: Rows, counts: ShardCounts) -> None:
        for side in self.field.sides:
            count_lengths(f"{side.name}_ids", numbers(rows, f"{side.name}_tokens"), counts.lengths)
            self.field.count_tokens(rows, side, counts.tokens)

    def warnings(self, manifest: Manifest, index: IndexCounts, written: ShardCounts) -> Iterator[str]:
        field = self.field
        if not field.changes_dataset:  # What a dataset holds has passed already, and a sample of what it gains too.
            field.refuse_unknowns(written.tokens)
        yield from field.options.warnings
        for side in field.sides:
            name, sample_size = side.name, index.sampled_texts[side.name]
            if found := placeholders.no_text(index, side.column, sample_size):
                yield f"{found[0]}: check that they are the right column."
            if (
                side.tokenizer.counted
                and side.tokenizer.kind == "word"
                and index.unspaced_texts[name] > sample_size / 5
            ):
                yield (
                    f"The {name} is in a script written without spaces, so `word` takes whole phrases for words: "
                    f"try --{name}-tokenizer sentencepiece or char."
                )
            most = _MOST_UNKNOWN_TO_A_MODEL if name in field.options.references else _MOST_UNKNOWN_WITHOUT_A_WARNING
            for split, language, rate in unknown.worst_served(manifest, name, most):
                remedy = field.remedy_for_unknowns(side, written.tokens, manifest["vocabularies"][name]["size"])
                yield (
                    f"{rate:.0%} of the {name} tokens in {f'{language} of ' * bool(language)}{split} are unknown"
                    f"{unknown.evidence(written.tokens, unknown.in_language(name, language))}: {remedy}."
                )
