"""What translation and asr share: tokenisers, lengths in tokens, and buckets."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.buckets import choose_buckets
from beam_pipeline.hashing import string_tensor
from beam_pipeline.jobs.base import Batch, Job, as_lists, length_tally
from beam_pipeline.rows import Rows, Tally, equal, flags, reject, under
from beam_pipeline.vocabularies.imported import imported_tokenizer
from tpuprep.errors import UsageError
from tpuprep.manifest import TRAIN
from transforms.sequences import SequencePart, Side
from transforms.text import WHITESPACE
from transforms.tokenizers import Tokenizer, count_tokens

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{4}"
_LOOKED_AT = 200
_TOKENISED_AT_ONCE = 10_000


class TextJob(Job):
    """`sides` maps each vocabulary's name to the column of its text. `length` is a row's length for buckets."""

    sides: dict[str, str]
    max_length: int | None
    ends = True

    def set_up_text(self, default: str) -> None:
        settings = self.settings
        for name in self.sides:
            own = getattr(settings, f"{name}_tokenizer")
            plain = Tokenizer(own or settings.tokenizer or default, settings.lowercase, settings.split_punctuation)
            if self.earlier:
                self.tokenizers[name] = self.earlier.tokenizer(name)
            elif path := getattr(settings, f"{name}_vocab"):
                needs = {"end": self.ends, "start": self.ends and name == "target"}
                self.tokenizers[name] = imported_tokenizer(path, plain, own, settings.encoding, **needs)
            else:
                self.tokenizers[name] = plain
        if self.max_length and self.max_length <= (specials := max(side.specials for side in self.text_sides())):
            raise UsageError(f"--max-length {self.max_length} leaves no room for text. Give more than {specials}.")

    def text_sides(self) -> tuple[Side, ...]:
        return tuple(Side(name, column, self.tokenizers[name], self.ends) for name, column in self.sides.items())

    @property
    def wants_buckets(self) -> bool:
        return bool(self.settings.buckets or self.settings.bucket_boundaries)

    def reject_empty(self, rows: Rows) -> Rows:
        for column in self.sides.values():
            written = flags(pc.match_substring_regex(rows[column], f"[^{WHITESPACE}]"))
            rows = reject(rows, ~written, "empty_text", f"the {column} is empty")
        return rows

    def token_counts(self, rows: Rows, side: Side, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the chosen rows, the tokens with any start and end, and the repeats among them; 0 for other rows."""
        lengths, repeats = np.zeros((2, len(rows)), np.int64)
        places = np.flatnonzero(chosen)
        for start in range(0, len(places), _TOKENISED_AT_ONCE):
            some = places[start : start + _TOKENISED_AT_ONCE]
            found, repeats[some] = count_tokens(string_tensor(rows[side.column].take(some)), side.tokenizer)
            lengths[some] = found.numpy() + side.specials
        return lengths, repeats

    def survey(self, rows: Rows) -> Tally:
        tally = super().survey(rows)
        for name, column in self.sides.items():
            some = rows[column][:_LOOKED_AT]
            tally["looked_at", name] = len(some)
            tally["unspaced", name] = int(flags(pc.match_substring_regex(some, _UNSPACED)).sum())
        return tally

    def resolve_text(self, survey: Tally, longest: int) -> dict[str, Any]:
        """`longest` is the full length of what is bucketed."""
        settings = self.settings
        if settings.bucket_boundaries:
            self.buckets = [*(length for length in settings.bucket_boundaries if length < longest), longest]
        elif settings.buckets:
            lengths = under(survey, "lengths", TRAIN) or {key[2]: n for key, n in survey.items() if key[0] == "lengths"}
            self.buckets = choose_buckets(lengths, settings.buckets, longest)
        kinds = {name: tokenizer.kind.replace("bert", "wordpiece") for name, tokenizer in self.tokenizers.items()}
        return {f"{name}_tokenizer": kind for name, kind in kinds.items()} | {
            "max_length": self.max_length,
            "one_hot": settings.one_hot or "on-load",
            "buckets": None,
            "bucket_boundaries": self.buckets,
        }

    def sequence_part(self, masks: bool, count_overlong: bool) -> SequencePart:
        assert self.max_length is not None
        return SequencePart(
            sides=self.text_sides(),
            max_length=self.max_length,
            masks=masks,
            store_one_hot=self.settings.one_hot == "stored",
            vocab_size=self.settings.vocab_size,
            min_count=self.settings.min_count,
            shared_vocab=getattr(self.settings, "shared_vocab", False),
            count_overlong=count_overlong,
        )

    def texts(self) -> dict[str, str]:
        return super().texts() | {f"{name}_text": column for name, column in self.sides.items()}

    def texts_for_analysis(self, rows: Rows) -> dict[str, pa.Array]:
        """Outside `train` the texts are left empty."""
        train = equal(rows, "split", TRAIN)
        blank = pa.scalar("", pa.large_string())
        return {c: as_lists(rows[c] if train.all() else pc.if_else(train, rows[c], blank)) for c in self.sides.values()}

    def token_tally(self, batch: Batch, side: Side, lengths: np.ndarray, keep: np.ndarray) -> Tally:
        ids = batch.tensors[f"{side.name}_ids"]
        unknown = int(np.count_nonzero(ids == side.tokenizer.unk_id, axis=1)[keep].sum())
        tokens = int((lengths[keep] - side.specials).sum())
        counts = Tally({("tokens", side.name): tokens, ("unknown", side.name): unknown})
        return counts + length_tally(f"{side.name}_ids", lengths[keep])
