"""Text normalisation, in tensor ops so that serving does the same."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_text

from tpuprep.cleaning import PUNCTUATION, with_options
from tpuprep.text_ops import any_token
from tpuprep.tracing import TEXTS, traced_once

# Unicode's White_Space property.
WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u2028\u2029\u202f\u205f\u3000"

# Ideographs, which BERT takes one at a time.
HAN = (
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}"
    r"\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}"
)
INVISIBLE = r"[\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x9F\p{Cf}\p{Co}\x{FFFD}]"


@traced_once(TEXTS)
def words(
    texts: tf.Tensor, lowercase: bool = False, split_punctuation: bool = False, form: str = "NFC"
) -> tf.RaggedTensor:
    """["Va\u202f!"] -> [["Va", "!"]]: one Unicode form, then split at whitespace."""
    texts = with_options(texts, lowercase, split_punctuation)
    return tf.strings.split(
        _beyond_ascii(texts, lambda some: _plain_spaces(tensorflow_text.normalize_utf8(some, form)))
    )


@traced_once(TEXTS)
def normalised(
    texts: tf.Tensor, lowercase: bool = False, split_punctuation: bool = False, form: str = "NFC"
) -> tf.Tensor:
    """The words, with one space between them."""
    split = words(texts, lowercase, split_punctuation, form)
    rows = tf.raw_ops.RaggedTensorToSparse(rt_nested_splits=[split.row_splits], rt_dense_values=split.values)[0][:, 0]
    return tf.strings.unsorted_segment_join(split.values, rows, tf.size(texts), " ")


@traced_once(TEXTS)
def characters(
    texts: tf.Tensor, lowercase: bool, split_punctuation: bool, form: str, whole: tuple[str, ...]
) -> tf.RaggedTensor:
    """Those of the normalised text. Each of the tokens in `whole` counts as one."""
    texts = normalised(texts, lowercase, split_punctuation, form)
    if not whole:
        return split_characters(texts)
    pattern = f"{any_token(whole)}|(?s:.)"
    return tensorflow_text.regex_split(texts, pattern, pattern)


def split_characters(texts: tf.Tensor) -> tf.RaggedTensor:
    points = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8")
    each = tf.range(tf.size(points.char_values, tf.int64) + 1)
    values = tf.raw_ops.UnicodeEncode(input_values=points.char_values, input_splits=each, output_encoding="UTF-8")
    return tf.RaggedTensor.from_row_splits(values, points.row_splits, validate=False)


@traced_once(TEXTS)
def bert_words(texts: tf.Tensor, lowercase: bool, strip_accents: bool) -> tf.RaggedTensor:
    """BERT's own splitting. tensorflow-text's applies NFKC and case folding, so it gives other ids."""
    texts = with_options(tf.strings.regex_replace(texts, INVISIBLE, ""), lowercase, False)
    if strip_accents:
        texts = tf.strings.regex_replace(tensorflow_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
    texts = tf.strings.regex_replace(texts, f"[{PUNCTUATION}{HAN}]", r" \0 ")
    return tf.strings.split(_beyond_ascii(texts, _plain_spaces))


def _plain_spaces(texts: tf.Tensor) -> tf.Tensor:
    """tensorflow-text's WhitespaceTokenizer would leave all but one byte of a no-break space in the word before it."""
    return tf.strings.regex_replace(texts, f"[{''.join(space for space in WHITESPACE if not space.isascii())}]", " ")


def _beyond_ascii(texts: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Applies a change that leaves ASCII alone, to only the texts that it could affect."""
    places = tf.where(tf.strings.length(texts, unit="UTF8_CHAR") != tf.strings.length(texts))
    return tf.tensor_scatter_nd_update(texts, places, change(tf.gather_nd(texts, places)))
