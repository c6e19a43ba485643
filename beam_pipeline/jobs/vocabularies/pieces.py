"""What there is to know about a SentencePiece model."""

import functools
import random

import sentencepiece
import tensorflow as tf
import tensorflow_text
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from tpuprep.vocabulary import on_one_line

_AWKWARD = [
    "",
    " ",
    " a  b ",
    "a\u2581",
    "\u2581",
    "a\tb\xa0c\n",
    "\ufb01 e\u0301 \xbd",
    "\U0001f600\U0001f600 a\U00013000b",
]
_PIECES_IN_A_SENTENCE = 8


@functools.lru_cache(maxsize=4)
def processor_of(model: bytes) -> sentencepiece.SentencePieceProcessor:
    return sentencepiece.SentencePieceProcessor(model_proto=model)


def pieces_of(model: bytes) -> list[str]:
    processor = processor_of(model)
    return [on_one_line(piece) for piece in processor.id_to_piece(list(range(processor.get_piece_size())))]


@functools.lru_cache(maxsize=2)
def suits_fast_op(model: bytes) -> bool:
    """Whether tensorflow-text's fast op, which takes under half the time, gives this model's own ids.

    It knows only plain unigram models. Byte fallback, user-defined symbols and unusual whitespace settings
    are found by trying it on every piece. Two splits with the same pieces tie, and either will do.
    """
    if ModelProto.FromString(model).trainer_spec.model_type != TrainerSpec.UNIGRAM:
        return False
    reference = processor_of(model)
    pieces = pieces_of(model)
    random.Random(0).shuffle(pieces)
    starts = range(0, len(pieces), _PIECES_IN_A_SENTENCE)
    sentences = _AWKWARD + ["".join(pieces[n : n + _PIECES_IN_A_SENTENCE]).replace("\u2581", " ") for n in starts]
    try:
        ids = tensorflow_text.FastSentencepieceTokenizer(model).tokenize(tf.constant(sentences))
    except (RuntimeError, ValueError, tf.errors.OpError):
        return False
    return list(map(sorted, ids.to_list())) == list(map(sorted, reference.encode(sentences, num_threads=1)))
