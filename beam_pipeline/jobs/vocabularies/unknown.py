"""Which tokens a vocabulary lacks, and what would help."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from beam_pipeline.jobs.vocabularies.pieces import processor_of
from beam_pipeline.rows.counts import TokenCounts, within
from tpuprep.manifest import Manifest
from tpuprep.vocabulary import parse_tokens
from transforms.pretrained import PretrainedTokenizer
from transforms.tokenizers import Tokenizer, token_ids

_SHOWN = 5
_MOST_IN_A_LANGUAGE = 0.02


def unknown_tokens(tokenizer: Tokenizer, texts: tf.Tensor, ids: Sequence[Sequence[int]]) -> Iterator[tuple[int, str]]:
    """Each token that became unknown, after the number of its text. `ids` are the texts', without a start token."""
    if isinstance(tokenizer, PretrainedTokenizer):  # What it lacks are characters.
        decoded = [text.decode() for text in texts.numpy()]
        letters = sorted(set("".join(decoded)))
        ids_of_letters = zip(letters, token_ids(tf.constant(letters, tf.string), tokenizer).to_list(), strict=True)
        lacking = {letter for letter, letter_ids in ids_of_letters if tokenizer.unk_id in letter_ids}
        yield from ((row, letter) for row, text in enumerate(decoded) for letter in text if letter in lacking)
        return
    if tokenizer.model:
        processor = processor_of(tokenizer.model)
        for row, text in enumerate(tokenizer.normalised(texts).numpy()):
            pieces = processor.encode(text.decode(), out_type=str)
            yield from ((row, piece) for piece in pieces if processor.piece_to_id(piece) == tokenizer.unk_id)
        return
    pieces = tokenizer.pieces(texts)
    if tokenizer.kind in ("word", "char"):
        for row, (words, word_ids) in enumerate(zip(pieces.to_list(), ids, strict=True)):
            pairs = zip(words, word_ids, strict=False)
            yield from ((row, word.decode()) for word, number in pairs if number == tokenizer.unk_id)
        return
    ids_of_words = token_ids(pieces.values, tokenizer).to_list()
    for row, word, word_ids in zip(pieces.value_rowids().numpy(), pieces.values.numpy(), ids_of_words, strict=True):
        if tokenizer.unk_id in word_ids:
            yield row, word.decode()


def worst_served(manifest: Manifest, side: str, most: float) -> list[tuple[str, str, float]]:
    """The split, and any language in it, that has the most unknown tokens, with their rate, if it has too many.

    The joint figure hides a language that is served badly, so it takes less for one to be named.
    """
    found = []
    for name, split in manifest["splits"].items():
        languages = split.get("languages") or {"": dict[str, Any](split)}
        limit = min(most, _MOST_IN_A_LANGUAGE) if len(languages) > 1 else most
        rates = {language: figures.get("unknown_rate", {}).get(side, 0) for language, figures in languages.items()}
        found += [(name, language, rate) for language, rate in rates.items() if rate > limit]
    return sorted(found, key=lambda item: -item[2])[:1]


def in_language(side: str, language: str | None) -> str:
    """The name under which the unknown tokens of one language are counted."""
    return f"{side} in {language}" if language else side


def commonest(counts: TokenCounts, side: str, most: int = _SHOWN) -> list[str]:
    found = within(counts.unknown_by_text, side)
    return sorted(found, key=lambda token: -found[token])[:most]


def evidence(counts: TokenCounts, side: str) -> str:
    tokens = commonest(counts, side)
    return f", most often {', '.join(repr(token[:30]) for token in tokens)}" if tokens else ""


def remedy_for_learned(tokenizer: Tokenizer, side: str, is_full: bool, min_count: int) -> str:
    """What would leave fewer tokens unknown to a vocabulary that this run has made."""
    remedies = [f"--{side}-tokenizer sentencepiece", "--split-punctuation"] if tokenizer.kind == "word" else []
    remedies += ["a larger --vocab-size"] * is_full + ["a lower --min-count"] * (min_count > 1)
    return f"try {', '.join(remedies)}{' or ' * bool(remedies)}more training text like this"


def remedy_for_model(tokenizer: Tokenizer) -> str:
    other = (
        "give the model a vocabulary for this text with --new-vocab"
        if tokenizer.kind == "char"
        else "choose a model that knows this script"
    )
    return f"remove or replace them with --row-fn, or {other}"


def remedy_for_imported(tokenizer: Tokenizer, side: str, counts: TokenCounts) -> str:
    """What would make the commonest unknown tokens known."""
    known, tokens = set(parse_tokens(tokenizer.vocabulary or b"")), commonest(counts, side, 20)
    letters = set("".join(token for token in known if token[:1] not in "<["))
    for option, change in (("--uppercase", str.upper), ("--lowercase", str.lower)):
        changed = [change(token) for token in tokens if change(token) != token]
        in_one_case = all(change(letter) == letter for letter in letters)
        if 2 * sum(token in known or (in_one_case and letters.issuperset(token)) for token in changed) > len(tokens):
            other = " in place of --lowercase" * tokenizer.lowercase + " in place of --uppercase" * tokenizer.uppercase
            return f"the vocabulary has them in the other case, so pass {option}{other}"
    if tokenizer.kind == "word" and all(len(token) == 1 or token[0] in "<[" for token in known if token):
        return f"the vocabulary holds characters, so pass --{side}-tokenizer char"
    if tokens[:1] == [" "]:
        return "the vocabulary has no token for the space, so add a line with <space> to its end"
    return f"give a vocabulary that suits this text, or leave --{side}-vocab out to make one"
