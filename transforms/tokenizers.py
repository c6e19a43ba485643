"""Text to token ids."""

import dataclasses
import functools

import tensorflow as tf
import tensorflow_text

from tpuprep import cleaning
from tpuprep.text_ops import text_ops_for
from tpuprep.tracing import TEXTS, traced_once
from tpuprep.vocabulary import parse_tokens
from transforms import text
from transforms.piece_op import piece_op
from transforms.recipe import Lookup, fixed_lookup

SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")
LONGEST_BERT_WORD = 100


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """All that decides a text's ids.

    Attributes:
        kind: word, char, sentencepiece, wordpiece or bert; or, for a pretrained one, byte-bpe.
        vocabulary: The content of the vocabulary file, or None while it has yet to be counted or learned.
        model: A SentencePiece model.
        own_normalisation: The model was imported, and gets the text as it came.
        fast: The model has been found to suit tensorflow-text's fast op, which is twice as fast for plain
            unigram, and silently wrong for many others, such as BPE.
        strip_accents: As uncased BERT does.
        space: How a character vocabulary spells the space, such as "|".
        tags: Tokens for languages, which follow the special ones. No text gives them.
        reserved: Tokens that follow those, and that stay whole and unchanged wherever a text has them.
        form: The Unicode form of its words.
    """

    kind: str
    lowercase: bool = False
    split_punctuation: bool = False
    vocabulary: bytes | None = dataclasses.field(default=None, repr=False)
    model: bytes | None = dataclasses.field(default=None, repr=False)
    own_normalisation: bool = False
    fast: bool = False
    strip_accents: bool = False
    pad_id: int = 0
    unk_id: int | None = 1
    start_id: int | None = 2
    end_id: int | None = 3
    uppercase: bool = False
    space: str = " "
    tags: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()
    form: str = "NFC"

    @property
    def first_tokens(self) -> tuple[str, ...]:
        """Those of a vocabulary that is made here, whatever the text."""
        return (*SPECIALS, *self.tags, *self.reserved)

    @property
    def counted(self) -> bool:
        """Whether an analyser makes the vocabulary."""
        return self.vocabulary is None and self.kind in ("word", "char")

    @property
    def untrained(self) -> bool:
        return self.vocabulary is None and not self.counted

    @property
    def name(self) -> str:
        """What `--tokenizer` calls it."""
        return self.kind.replace("bert", "wordpiece")

    @property
    def size(self) -> int:
        return (self.vocabulary or b"").count(b"\n")

    @property
    def hidden_ids(self) -> frozenset[int | None]:
        """The ids that no text gives, even if it spells their tokens."""
        return frozenset(
            (self.pad_id, self.start_id, self.end_id, *range(len(SPECIALS), len(SPECIALS) + len(self.tags)))
        )

    def with_options(self, texts: tf.Tensor) -> tf.Tensor:
        """The texts with the case and the spacing that the user asked for, and otherwise as they came."""
        texts, lowercase, split_punctuation = self._begun(texts)
        return cleaning.with_options(texts, lowercase, split_punctuation)

    def normalised(self, texts: tf.Tensor) -> tf.Tensor:
        return text.normalised(*self._begun(texts), self.form)

    def pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The words or characters, as strings."""
        texts, lowercase, split_punctuation = self._begun(texts)
        if self.kind == "char":
            pieces = text.characters(texts, lowercase, split_punctuation, self.form, self.reserved)
            if self.space == " ":
                return pieces
            return pieces.with_values(tf.where(pieces.values == " ", self.space, pieces.values))
        if self.kind == "bert":
            return text.bert_words(texts, self.lowercase, self.strip_accents)
        return text.words(texts, lowercase, split_punctuation, self.form)

    def look_up(self, pieces: tf.RaggedTensor, lookup: Lookup) -> tf.RaggedTensor:
        ids = lookup.ids(pieces.values)
        unknown = ids < (len(SPECIALS) + len(self.tags) if self.counted else 0)
        return pieces.with_values(tf.where(unknown, tf.constant(self.unk_id, tf.int64), ids))

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The ids, without start or end. No text gives the padding, start or end id. Needs the vocabulary."""
        assert self.vocabulary is not None
        if self.kind == "sentencepiece":
            texts = self.with_options(texts) if self.own_normalisation else self.normalised(texts)
            with tf.init_scope():
                model = _fast_model(self.model) if self.fast else piece_op(self.model or b"")
            ids = tf.cast(model.tokenize(texts), tf.int64).with_row_splits_dtype(tf.int64)
            # A model may hold its special tokens as user-defined symbols, which text can spell.
            special = tf.constant(sorted(n for n in self.hidden_ids if n is not None), tf.int64)
            spelt = tf.reduce_any(ids.values[:, None] == special, axis=1)
            return ids.with_values(tf.where(spelt, tf.constant(self.unk_id, tf.int64), ids.values))
        pieces = self.pieces(texts)
        if self.kind in ("word", "char"):
            return self.look_up(pieces, fixed_lookup(parse_tokens(self.vocabulary), self.hidden_ids))
        return pieces.with_values(self.word_pieces(pieces.values)).merge_dims(1, 2)

    def word_pieces(self, words: tf.Tensor) -> tf.RaggedTensor:
        """The ids of each word, for wordpiece and bert."""
        with tf.init_scope():
            matcher = _wordpiece_matcher(self)
        if self.kind == "bert":  # Its limit is in characters, and the matcher's is in bytes. No entry spells a space.
            words = tf.where(tf.strings.length(words, unit="UTF8_CHAR") > LONGEST_BERT_WORD, " ", words)
        return matcher.tokenize(words)

    def _begun(self, texts: tf.Tensor) -> tuple[tf.Tensor, bool, bool]:
        """The texts with some of the options applied, and whether to lower-case them and split punctuation yet."""
        if not self.reserved:
            return self._cased(texts), self.lowercase, self.split_punctuation

        def changed(others: tf.Tensor) -> tf.Tensor:
            return cleaning.with_options(self._cased(others), self.lowercase, self.split_punctuation)

        is_spaced = self.kind in ("word", "wordpiece")
        return text_ops_for(texts).around(self.reserved, texts, changed, is_spaced), False, False

    def _cased(self, texts: tf.Tensor) -> tf.Tensor:
        return text_ops_for(texts).upper(texts) if self.uppercase else texts


_fast_model = functools.lru_cache(maxsize=4)(tensorflow_text.FastSentencepieceTokenizer)


@functools.lru_cache(maxsize=4)  # Building one takes a second for a multilingual vocabulary.
def _wordpiece_matcher(tokenizer: Tokenizer) -> tensorflow_text.FastWordpieceTokenizer:
    """No word holds whitespace, so a tab marks a continuation and a space hides an entry from the text."""
    assert tokenizer.vocabulary is not None
    hidden = {tokenizer.unk_id, *tokenizer.hidden_ids}
    entries: dict[str, None] = {}
    for number, token in enumerate(parse_tokens(tokenizer.vocabulary)):
        entry = "\t" + token[2:] if token.startswith("##") and token[2:] else token
        entries[f" {number}" if number in hidden or not entry or entry in entries else entry] = None
    return tensorflow_text.FastWordpieceTokenizer(
        list(entries),
        suffix_indicator="\t",
        max_bytes_per_word=4096,
        unknown_token=f" {tokenizer.unk_id}",
        no_pretokenization=True,
    )


@traced_once(TEXTS)
def token_ids(texts: tf.Tensor, tokenizer: Tokenizer) -> tf.RaggedTensor:
    """`tokenizer.ids`, for calls outside a graph, which would otherwise build its table each time."""
    return tokenizer.ids(texts)


@traced_once(TEXTS)
def count_tokens(texts: tf.Tensor, tokenizer: Tokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text's number of tokens, and of tokens that repeat the one before."""
    tokens = tokenizer.pieces(texts) if tokenizer.counted else tokenizer.ids(texts)
    values, starts, ends = tokens.values, tokens.row_starts(), tokens.row_limits()
    # before[n] is the number of repeats among the first n values. A row's first token repeats none of its own.
    before = tf.cumsum(tf.pad(tf.cast(values[1:] == values[:-1], tf.int64), [[2, 0]]))
    return ends - starts, tf.gather(before, ends) - tf.gather(before, tf.minimum(starts + 1, ends))
