"""Writing and reading SentencePiece model files."""

from collections.abc import Iterable
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto

# The kinds of piece, and of model.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
UNIGRAM, BPE, WORD = 1, 2, 3


def parse(content: bytes) -> Any:
    return ModelProto.FromString(content)


def serialised(kind: int, pieces: Iterable[tuple[str, float, int]], character_map: bytes = b"") -> bytes:
    """A model of these pieces, each with its score and kind. It leaves spaces as they are."""
    model = ModelProto()
    for piece, score, piece_kind in pieces:
        model.pieces.add(piece=piece, score=score, type=piece_kind)
        model.trainer_spec.byte_fallback |= piece_kind == BYTE
    model.trainer_spec.model_type = kind
    normaliser = model.normalizer_spec
    normaliser.add_dummy_prefix = normaliser.remove_extra_whitespaces = normaliser.escape_whitespaces = False
    normaliser.precompiled_charsmap = character_map
    return model.SerializeToString()
