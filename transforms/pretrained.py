"""The tokeniser of a pretrained model, in stock ops. It goes the way that Hugging Face `tokenizers` does:

text -> added tokens are taken out -> `edits` -> `word_edits` -> words -> ids

A `tokenizer.json` becomes a SentencePiece model, which gets one distinct word at a time. That is the one stock op for
unigram and BPE, and with merge ranks as scores it is exact for byte-level BPE too.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tpuprep.vocabulary import BYTE_LETTERS, parse_tokens
from transforms import text
from transforms.piece_op import piece_op
from transforms.recipe import fixed_lookup
from transforms.text_edits import Edit
from transforms.tokenizers import Tokenizer

WORD_START = "\u2581"
SPACE = f"[{text.WHITESPACE}]"
_NO_SPACE = f"[^{text.WHITESPACE}]"
_BOUNDARY = b"\xff"  # No text in UTF-8 has this byte.
GPT2_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+| ?[^{text.WHITESPACE}\p{{L}}\p{{N}}]+"

Encode = Callable[[tf.Tensor], tf.RaggedTensor]


class AddedToken(NamedTuple):
    """A token that is found in the text whole. It may take the whitespace on either side with it."""

    text: str
    id: int
    strips_left: bool = False
    strips_right: bool = False


@dataclasses.dataclass(frozen=True)
class PretrainedTokenizer(Tokenizer):
    """Its `kind` says how a word becomes ids: by `model` for sentencepiece and byte-bpe, else as for any tokeniser.

    Attributes:
        leading_space: The text is stripped and given one space in front, as Whisper's was.
        added, added_after_edits: The tokens that are looked for in the text as it came, and as `edits` leave it.
        splitting: What words are: `spaces` splits at them, `marks` starts a word with WORD_START at each space,
            `bytes` follows `word_pattern`, and `characters` takes one at a time. With `none`, `model` gets whole texts.
        set_apart, word_pattern: For `bytes`, what is cut out of a text first, and what a word then is.
        last_space: For `bytes`, the kind of whitespace whose last one goes with the word that follows.
        missing_letters: Those of the bytes that the vocabulary lacks. They give no id.
        whole_words_first: Whether a word that is in the vocabulary is taken whole, whatever the merges would give.
        own_ids: Whether the ids of `model` are the right ones. Otherwise its pieces are looked up in the vocabulary.
        control_ids: The tokens that steer a model, such as the end or a language. No text gives one.
    """

    leading_space: bool = False
    added: tuple[AddedToken, ...] = dataclasses.field(default=(), repr=False)
    edits: tuple[Edit, ...] = ()
    added_after_edits: tuple[AddedToken, ...] = dataclasses.field(default=(), repr=False)
    word_edits: tuple[Edit, ...] = ()
    splitting: str = "none"
    set_apart: str = ""
    word_pattern: str = GPT2_WORD
    last_space: str = SPACE
    missing_letters: str = ""
    whole_words_first: bool = False
    own_ids: bool = True
    control_ids: frozenset[int] = dataclasses.field(default=frozenset(), repr=False)

    @property
    def hidden_ids(self) -> frozenset[int | None]:
        return self.control_ids

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        if self.leading_space:
            texts = tf.strings.regex_replace(_stripped(texts), "(?s)^.", r" \0")
        return _around(self.added, self._plain_ids, texts)

    def _plain_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = _edited(self.with_options(texts), self.edits)
        return _around(self.added_after_edits, self._normalised_ids, texts)

    def _normalised_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = _edited(texts, self.word_edits)
        match self.splitting:
            case "spaces":
                return _by_distinct(tf.strings.split(texts), self._word_ids)
            case "marks":  # Each text starts with a space by now, so that its first word is an empty one.
                words = _without_first(tf.strings.split(texts, " "))
                return _by_distinct(words, lambda some: self._word_ids(WORD_START + some))
            case "bytes":
                # RE2 cannot look ahead, so the text is first cut before each space that goes with the next word.
                texts = _marked(texts, self.set_apart) if self.set_apart else texts
                texts = tf.strings.regex_replace(texts, self.last_space + _NO_SPACE, _BOUNDARY + rb"\0")
                return _by_distinct(_cut(texts), self._byte_level_ids)
            case "characters":
                return _by_distinct(text.split_characters(texts), self._word_ids)
        return self._word_ids(texts)

    def _byte_level_ids(self, chunks: tf.Tensor) -> tf.RaggedTensor:
        return _by_distinct(_split(chunks, self.word_pattern), self._byte_word_ids)

    def _byte_word_ids(self, words: tf.Tensor) -> tf.RaggedTensor:
        words = _in_byte_letters(words)
        if self.missing_letters:
            words = tf.strings.regex_replace(words, f"[{re.escape(self.missing_letters)}]", "")
        if not self.whole_words_first:
            return self._word_ids(words)
        ids = fixed_lookup(parse_tokens(self.vocabulary or b""), self.control_ids).ids(words)
        whole = tf.RaggedTensor.from_row_lengths(tf.boolean_mask(ids, ids >= 0), tf.cast(ids >= 0, tf.int64))
        return tf.concat([whole, self._word_ids(tf.where(ids >= 0, "", words))], 1)

    def _word_ids(self, words: tf.Tensor) -> tf.RaggedTensor:
        if self.kind == "bert":
            return self.word_pieces(words)
        if self.model is None:
            pieces = tf.RaggedTensor.from_row_lengths(words, tf.ones_like(words, tf.int64), validate=False)
        else:
            model = piece_op(self.model, tf.int32 if self.own_ids else tf.string)
            pieces = model.tokenize(words).with_row_splits_dtype(tf.int64)
            if self.own_ids:
                return tf.cast(pieces, tf.int64)
        return self.look_up(pieces, fixed_lookup(parse_tokens(self.vocabulary or b""), self.control_ids))


def any_of(texts: Sequence[str]) -> str:
    """A pattern, for RE2 and for `re`, that finds the longest of these texts."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _edited(texts: tf.Tensor, edits: Sequence[Edit]) -> tf.Tensor:
    return functools.reduce(lambda some, edit: edit(some), edits, texts)


def _stripped(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, f"^{SPACE}+|{SPACE}+$", "")


def _split(texts: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    """Each match of the pattern, and each stretch between two. tensorflow-text's own op would stop at a NUL."""
    return _cut(_marked(texts, pattern))


def _marked(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """No pattern matches a mark, which is no UTF-8, so later ones keep to the parts between them."""
    return tf.strings.regex_replace(texts, pattern, _BOUNDARY + rb"\0" + _BOUNDARY)


def _cut(marked: tf.Tensor) -> tf.RaggedTensor:
    places, parts, _ = tf.raw_ops.StringSplit(input=marked, delimiter=_BOUNDARY, skip_empty=True)
    return tf.RaggedTensor.from_value_rowids(parts, places[:, 0], tf.size(marked, tf.int64), validate=False)


def _without_first(words: tf.RaggedTensor) -> tf.RaggedTensor:
    later = tf.tensor_scatter_nd_update(
        tf.ones_like(words.values, tf.bool), words.row_starts()[:, None], tf.zeros([words.nrows()], tf.bool)
    )
    splits = words.row_splits - tf.range(words.nrows() + 1)
    return tf.RaggedTensor.from_row_splits(tf.boolean_mask(words.values, later), splits, validate=False)


def joined(parts: tf.RaggedTensor, ids: tf.RaggedTensor) -> tf.RaggedTensor:
    """The ids of each row, given those of each of its parts."""
    return tf.RaggedTensor.from_row_splits(ids.values, tf.gather(ids.row_splits, parts.row_splits), validate=False)


def _by_distinct(words: tf.RaggedTensor, encode: Encode) -> tf.RaggedTensor:
    """The ids of each row of words. A word that comes again is not encoded again."""
    distinct, places = tf.unique(words.values)
    return joined(words, tf.gather(encode(distinct), places))


def _around(tokens: Sequence[AddedToken], encode: Encode, texts: tf.Tensor) -> tf.RaggedTensor:
    """The ids of texts in which these tokens stand whole, and `encode` gives those of what lies between them."""
    if not tokens:
        return encode(texts)
    longest_first = sorted(tokens, key=lambda token: -len(token.text))
    pattern = "|".join(
        f"{SPACE}*" * token.strips_left + re.escape(token.text) + f"{SPACE}*" * token.strips_right
        for token in longest_first
    )
    parts = _split(texts, pattern)
    is_token = tf.strings.regex_full_match(parts.values, pattern)
    places = tf.where(is_token)
    spelt = tf.gather_nd(parts.values, places)
    # A token may itself be whitespace, as Gemma's line breaks are.
    lookup = fixed_lookup([*(token.text for token in tokens), *(token.text.strip(text.WHITESPACE) for token in tokens)])
    numbers = tf.where((exact := lookup.ids(spelt)) >= 0, exact, lookup.ids(_stripped(spelt)))
    found = tf.gather(tf.constant([token.id for token in tokens] * 2, tf.int64), numbers)
    whole_tokens = tf.RaggedTensor.from_row_lengths(found, tf.cast(is_token, tf.int64), validate=False)
    others = encode(tf.tensor_scatter_nd_update(parts.values, places, tf.zeros_like(spelt)))
    return joined(parts, tf.concat([whole_tokens, others], 1))


def _in_byte_letters(words: tf.Tensor) -> tf.Tensor:
    """Each byte as the letter that stands for it in the vocabulary."""
    found = tf.raw_ops.UnicodeDecode(input=words, input_encoding="ISO-8859-1")
    letters = tf.gather(tf.constant(list(map(ord, BYTE_LETTERS))), found.char_values)
    return tf.raw_ops.UnicodeEncode(input_values=letters, input_splits=found.row_splits, output_encoding="UTF-8")
