"""The small changes to text that the normaliser of a pretrained tokeniser is made of. Each is called on a batch."""

import dataclasses

import tensorflow as tf
import tensorflow_text

from tpuprep.text_ops import text_ops_for
from transforms.piece_op import piece_op


@dataclasses.dataclass(frozen=True)
class Replace:
    """`pattern` and `rewrite` are RE2's."""

    pattern: str
    rewrite: str

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_replace(texts, self.pattern, self.rewrite)


@dataclasses.dataclass(frozen=True)
class UnicodeForm:
    form: str

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return tensorflow_text.normalize_utf8(texts, self.form)


@dataclasses.dataclass(frozen=True)
class Lowercase:
    """Letter by letter, so that a sigma at the end of a word is like any other."""

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return text_ops_for(texts).lower(tf.strings.regex_replace(texts, "\u03a3", "\u03c3"))


@dataclasses.dataclass(frozen=True)
class CharacterMap:
    """SentencePiece's normalisation. `model` has the map and no pieces, so its output is the normalised text."""

    model: bytes = dataclasses.field(repr=False)

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.reshape(piece_op(self.model, tf.string).tokenize(texts).to_tensor("", shape=[None, 1]), [-1])


Edit = Replace | UnicodeForm | Lowercase | CharacterMap
