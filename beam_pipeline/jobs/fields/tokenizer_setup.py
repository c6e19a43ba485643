"""From the settings of a text job to a tokeniser for each side."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.pretrained import imported as published_vocabulary
from beam_pipeline.jobs.pretrained.files import ModelFiles, in_folder
from beam_pipeline.jobs.pretrained.published import Published
from beam_pipeline.jobs.pretrained.reference import Reference
from beam_pipeline.jobs.setup import Setup
from beam_pipeline.jobs.vocabularies.imported import imported_tokenizer
from beam_pipeline.settings.options import flag
from beam_pipeline.settings.text import TextSettings
from tpuprep.cleaning import ARROW, Cleaning
from tpuprep.errors import UsageError
from transforms.sequences import Side, WrittenIn
from transforms.text_edits import Lowercase
from transforms.tokenizers import Tokenizer
from transforms.wording import Wording


class SideOptions(NamedTuple):
    """The settings of one side: the column of its text, and the user's tokeniser and vocabulary for it.

    `space` is how a vocabulary of characters that is made here spells the space. `ends` closes its ids with the end
    token, whatever the job's other sides do. `tags` are tokens for languages, for a vocabulary that is made here.
    """

    column: str
    tokenizer: str | None
    vocab: str | None
    prefix: str = ""
    space: str = " "
    ends: bool = False
    tags: tuple[str, ...] = ()
    written_in: WrittenIn = WrittenIn()


@dataclasses.dataclass(frozen=True)
class TextOptions:
    """The text settings, with a tokeniser for each side.

    Attributes:
        imported: The file or the model that each side's vocabulary comes from, where it is not made here.
        references: What each published tokeniser must agree with.
        files: Those of each published tokeniser that was imported.
        model_limit: The most tokens that the pretrained model takes.
        warnings: Of the settings that turn out to have no effect, or not the one that may be meant.
    """

    sides: tuple[Side, ...]
    imported: Mapping[str, str]
    references: Mapping[str, Reference]
    files: Mapping[str, ModelFiles]
    model_limit: int | None
    max_length: int | None
    vocab_size: int
    min_count: int
    sentencepiece_type: str
    shared_vocab: bool
    has_languages: bool
    store_one_hot: bool
    buckets: int | None
    bucket_boundaries: tuple[int, ...]
    max_unknown_rate: float
    warnings: tuple[str, ...]
    keep_empty: bool = False

    def digests(self) -> list[str]:
        """Stand for the vocabularies that are imported or reused."""
        contents = (side.tokenizer.model or side.tokenizer.vocabulary or b"" for side in self.sides)
        return [
            *(hashlib.sha256(content).hexdigest() for content in contents),
            *(files.digest() for files in self.files.values()),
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
    # --tokenizer is for the sides that import nothing, if there are any.
    asked = settings.tokenizer if all(side.vocab for side in sides.values()) else None
    chosen = {
        name: _side(name, side, side.tokenizer or asked, settings, setup, default, ends or side.ends)
        for name, side in sides.items()
    }
    made = [choice.side for choice in chosen.values()]
    warnings = (
        *_idle_settings(settings, [side.tokenizer for side in made]),
        *(w for choice in chosen.values() for w in choice.warnings),
    )
    if not setup.earlier:
        _check_first_tokens(settings, [side.tokenizer for side in made if side.tokenizer.vocabulary is None])
    if settings.max_length and settings.max_length <= (specials := max(side.specials for side in made)):
        raise UsageError(f"--max-length {settings.max_length} leaves no room for text. Give more than {specials}.")
    return TextOptions(
        sides=tuple(made),
        imported={name: source for name, side in sides.items() if (source := side.vocab or settings.model)},
        references={name: choice.reference for name, choice in chosen.items() if choice.reference},
        files={name: choice.files for name, choice in chosen.items() if choice.files},
        model_limit=setup.model.most_tokens if setup.model else None,
        max_length=settings.max_length,
        vocab_size=settings.vocab_size,
        min_count=settings.min_count,
        sentencepiece_type=settings.sentencepiece_type,
        shared_vocab=shared_vocab,
        has_languages=settings.has_languages(),
        store_one_hot=settings.one_hot == "stored",
        buckets=settings.buckets,
        bucket_boundaries=tuple(settings.bucket_boundaries),
        max_unknown_rate=settings.max_unknown_rate,
        warnings=() if setup.earlier else tuple(dict.fromkeys(warnings)),
    )


class _Chosen(NamedTuple):
    side: Side
    warnings: list[str]
    reference: Reference | None = None
    files: ModelFiles | None = None


def _side(
    name: str, given: SideOptions, asked: str | None, settings: TextSettings, setup: Setup, default: str, ends: bool
) -> _Chosen:
    """Its tokeniser is the model's, the reused dataset's, an imported one, or one that is yet to be made."""
    kind, vocab, prefix = given.tokenizer or settings.tokenizer or default, given.vocab, given.prefix
    cleaning = _cleaning(settings)
    plain = Tokenizer(kind, settings.lowercase, settings.split_punctuation, uppercase=settings.uppercase)
    plain = dataclasses.replace(plain, space=given.space, form="NFD" if cleaning.decomposes else "NFC")
    published, files = setup.model.sides.get(name) if setup.model else None, None
    if published and vocab:
        raise UsageError(
            f"--{name}-vocab contradicts --model {settings.model}, which has its own tokeniser. Leave it out."
        )
    if not published and (files := _published_files(name, vocab, setup)):
        published = published_vocabulary.imported(files, name, ends)

    wording = published.wording if published and published.wording else Wording(prefix)
    if published:
        _refuse_contradictions(published, asked, settings.uppercase)
        options = (
            {}
            if wording
            else {setting: getattr(plain, setting) for setting in ("lowercase", "uppercase", "split_punctuation")}
        )
        tokenizer: Tokenizer = dataclasses.replace(published.tokenizer, **options)
        casing = plain if wording else None
        side = Side(name, given.column, tokenizer, published.before, published.after, wording, casing)
        side = dataclasses.replace(side, language_input=published.language_input, languages=published.languages)
    else:
        tokenizer = dataclasses.replace(plain, tags=given.tags, reserved=tuple(settings.reserved_tokens))
        tokenizer = setup.earlier.tokenizer(name) if setup.earlier else tokenizer
        if vocab and not setup.earlier:
            tokenizer = imported_tokenizer(
                vocab, plain, asked, setup.encodings, end=ends, start=ends and name != "source"
            )
            if tokenizer.lowercase and settings.given("lowercase") and not settings.lowercase:
                raise UsageError(f"{vocab} is uncased, so its text has to be lower-cased. Leave --no-lowercase out.")
        side = Side(name, given.column, tokenizer, *_own_frame(name, tokenizer, ends), wording)

    side = dataclasses.replace(side, cleaning=cleaning, written_in=given.written_in if cleaning.case else WrittenIn())
    warnings = list(published_vocabulary.model_beside(vocab, tokenizer)) if vocab and not setup.earlier else []
    if prefix[-1:].isalnum() or prefix.endswith(":"):
        warnings.append(f"--{name}-prefix does not end in a space, so it runs into the first word of each {name}.")
    return _Chosen(side, warnings, published.reference if published else None, files)


def _cleaning(settings: TextSettings) -> Cleaning:
    for text in settings.replace:
        pattern, _, rewrite = text.rpartition(ARROW)
        if not pattern:
            raise UsageError(f"--replace got {text!r}. Give PATTERN{ARROW}TEXT, in quotes, as in '&{ARROW} and '.")
        try:  # Arrow has the same library as TensorFlow, which would pass over a bad replacement.
            pc.replace_substring_regex(pa.array([""]), pattern, rewrite)
        except pa.ArrowInvalid as error:
            raise UsageError(
                f"--replace {text!r} is not RE2: {error}. That has no look-ahead or look-behind, and \\1 is a group."
            ) from None
    return Cleaning.of(settings.to_dict())


def _published_files(name: str, vocab: str | None, setup: Setup) -> ModelFiles | None:
    if setup.earlier:
        folder = setup.earlier.tokenizer_folder(name)
        return in_folder(folder) if folder else None
    return published_vocabulary.tokenizer_files(vocab) if vocab else None


def _refuse_contradictions(published: Published, asked: str | None, uppercase: bool) -> None:
    source, kind = published.reference.name, published.tokenizer.name
    if asked and asked != kind:
        raise UsageError(
            f"The tokeniser of {source} is {kind}, and cannot be used as {asked}. Leave the tokeniser out."
        )
    if uppercase and Lowercase() in published.tokenizer.edits:
        raise UsageError(f"The tokeniser of {source} is uncased, which contradicts --uppercase. Leave it out.")


def _check_first_tokens(settings: TextSettings, made_here: list[Tokenizer]) -> None:
    if settings.reserved_tokens and not made_here:
        raise UsageError("--reserved-tokens is for a vocabulary that is made here, and all are imported. Leave it out.")
    for tokenizer in made_here:
        if taken := set(tokenizer.tags) & set(tokenizer.reserved):
            raise UsageError(
                f"--languages puts {min(taken)} before the source itself. Leave it out of --reserved-tokens."
            )
        if settings.vocab_size <= (count := len(tokenizer.first_tokens)):
            raise UsageError(
                f"--vocab-size {settings.vocab_size} leaves no room beside {count} reserved tokens. Raise it."
            )


def _own_frame(name: str, tokenizer: Tokenizer, ends: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A BERT encoder wants [CLS] first. A target's start token is in the decoder input instead."""
    start_id = tokenizer.start_id if name == "source" and tokenizer.kind == "bert" else None
    end_id = tokenizer.end_id if ends else None
    return () if start_id is None else (start_id,), () if end_id is None else (end_id,)


def _idle_settings(settings: TextSettings, tokenizers: list[Tokenizer]) -> tuple[str, ...]:
    made_here = [tokenizer for tokenizer in tokenizers if tokenizer.vocabulary is None]
    needs = {
        "vocab_size": (made_here, "every vocabulary is imported"),
        "min_count": (
            any(tokenizer.counted for tokenizer in made_here),
            "no vocabulary of words or characters is made",
        ),
        "vocab_temperature": (
            settings.has_languages() and any(tokenizer.untrained for tokenizer in made_here),
            "it is for a sentencepiece or wordpiece vocabulary of several languages",
        ),
        "sentencepiece_type": (
            any(tokenizer.kind == "sentencepiece" for tokenizer in made_here),
            "no SentencePiece model is trained",
        ),
    }
    return tuple(
        f"{flag(name)} has no effect: {why}." for name, (met, why) in needs.items() if settings.given(name) and not met
    )
