"""From the settings of a text job to a tokeniser for each side."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from beam_pipeline.jobs.setup import Setup
from beam_pipeline.jobs.vocabularies.imported import imported_tokenizer
from beam_pipeline.settings.options import flag
from beam_pipeline.settings.text import TextSettings
from tpuprep.errors import UsageError
from transforms.sequences import Side
from transforms.tokenizers import Tokenizer


class SideOptions(NamedTuple):
    """The settings of one side: the column of its text, and the user's tokeniser and vocabulary for it."""

    column: str
    tokenizer: str | None
    vocab: str | None


@dataclasses.dataclass(frozen=True)
class TextOptions:
    """The text settings, with a tokeniser for each side.

    Attributes:
        imported: The file of each side's vocabulary, where it is imported.
        warnings: Of the settings that turn out to have no effect.
    """

    sides: tuple[Side, ...]
    imported: Mapping[str, str]
    max_length: int | None
    vocab_size: int
    min_count: int
    sentencepiece_type: str
    shared_vocab: bool
    store_one_hot: bool
    buckets: int | None
    bucket_boundaries: tuple[int, ...]
    max_unknown_rate: float
    warnings: tuple[str, ...]

    def digests(self) -> list[str]:
        """Stand for the vocabularies that are imported or reused."""
        return [
            hashlib.sha256(side.tokenizer.model or side.tokenizer.vocabulary or b"").hexdigest() for side in self.sides
        ]


def text_options(
    settings: TextSettings,
    setup: Setup,
    sides: Mapping[str, SideOptions],
    default: str,
    ends: bool,
    shared_vocab: bool = False,
) -> TextOptions:
    """`default` is the job's tokeniser, and `ends` says whether ids close with the end token."""
    made = []
    for name, (column, asked, vocab) in sides.items():
        kind = asked or settings.tokenizer or default
        tokenizer = Tokenizer(kind, settings.lowercase, settings.split_punctuation, uppercase=settings.uppercase)
        if setup.earlier:
            tokenizer = setup.earlier.tokenizer(name)
        elif vocab:
            # --tokenizer is for the sides that import nothing, if there are any.
            asked = asked or (settings.tokenizer if all(side.vocab for side in sides.values()) else None)
            needs = {"end": ends, "start": ends and name == "target"}
            tokenizer = imported_tokenizer(vocab, tokenizer, asked, setup.encodings, **needs)
            if tokenizer.lowercase and settings.given("lowercase") and not settings.lowercase:
                raise UsageError(f"{vocab} is uncased, so its text has to be lower-cased. Leave --no-lowercase out.")
        made.append(Side(name, column, tokenizer, ends))
    if settings.max_length and settings.max_length <= (specials := max(side.specials for side in made)):
        raise UsageError(f"--max-length {settings.max_length} leaves no room for text. Give more than {specials}.")
    return TextOptions(
        sides=tuple(made),
        imported={name: side.vocab for name, side in sides.items() if side.vocab},
        max_length=settings.max_length,
        vocab_size=settings.vocab_size,
        min_count=settings.min_count,
        sentencepiece_type=settings.sentencepiece_type,
        shared_vocab=shared_vocab,
        store_one_hot=settings.one_hot == "stored",
        buckets=settings.buckets,
        bucket_boundaries=tuple(settings.bucket_boundaries),
        max_unknown_rate=settings.max_unknown_rate,
        warnings=() if setup.earlier else _idle_settings(settings, [side.tokenizer for side in made]),
    )


def _idle_settings(settings: TextSettings, tokenizers: list[Tokenizer]) -> tuple[str, ...]:
    made_here = [tokenizer for tokenizer in tokenizers if tokenizer.vocabulary is None]
    needs = {
        "vocab_size": (made_here, "every vocabulary is imported"),
        "min_count": (
            any(tokenizer.counted for tokenizer in made_here),
            "no vocabulary of words or characters is made",
        ),
        "sentencepiece_type": (
            any(own.kind == "sentencepiece" for own in made_here),
            "no SentencePiece model is trained",
        ),
    }
    return tuple(
        f"{flag(name)} has no effect: {why}." for name, (met, why) in needs.items() if settings.given(name) and not met
    )
