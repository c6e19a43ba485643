"""The way from ids, or from a model's output, back to text."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tpuprep.errors import UsageError
from tpuprep.features.forward_pass import IGNORED
from tpuprep.vocabulary import BYTE_LETTERS, BYTE_PIECE

_BYTES = {letter: number for number, letter in enumerate(BYTE_LETTERS)}


def labels(ids: Any, tokens: Sequence[str], info: Mapping[str, Any], may_be_blank: bool) -> Any:
    def name(array: Any) -> Any:
        if isinstance(array, list):
            return [name(item) for item in array]
        return "" if array == -1 and may_be_blank else _detokenized([array], tokens, info)

    return name(_nested(ids))


def label_sets(scores: Any, tokens: Sequence[str]) -> Any:
    rows = _nested(scores)
    if rows and isinstance(rows, list) and isinstance(rows[0], list):
        return [label_sets(row, tokens) for row in rows]
    if not isinstance(rows, list) or len(rows) != len(tokens):
        raise UsageError(f"With --multi-label, decode takes a score for each of the {len(tokens):,} labels.")
    return [token for token, score in zip(tokens, rows, strict=True) if score > 0.5]


def texts(ids: Any, tokens: Sequence[str], info: Mapping[str, Any], ctc: bool | None) -> Any:
    """With `ctc` as None, logits are a CTC model's frames, and so is a row with a blank before a token."""
    are_logits = _are_logits(ids)
    if isinstance(ids, list | tuple) and any(map(_are_logits, ids)):
        return [texts(row, tokens, info, ctc) for row in ids]

    def text(row: list[Any]) -> Any:
        if row and isinstance(row[0], list):
            return [text(item) for item in row]
        if not all(isinstance(number, int) for number in row):
            raise UsageError(
                "decode takes ids, or logits as an array. Of a model's output, give .sequences or .logits."
            )
        said, blank = [number for number in row if number != IGNORED], info["pad_id"]
        has_inner_blank = any(first == blank != second for first, second in itertools.pairwise(said))
        if ctc or (ctc is None and (are_logits or has_inner_blank)):
            said = [number for number, _ in itertools.groupby(said) if number != blank]
        return _detokenized(said, tokens, info)

    rows = _nested(((ids if hasattr(ids, "argmax") else np.asarray(ids)).argmax(-1)) if are_logits else ids)
    return text(rows if isinstance(rows, list) else [rows])


def _are_logits(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 1 and "float" in str(value.dtype)


def _nested(ids: Any) -> Any:
    """Tensors, arrays and sequences, ragged ones too, as plain lists. PyTorch's need not be on the CPU."""
    if hasattr(ids, "to_list"):
        return ids.to_list()
    if isinstance(ids, list | tuple):
        return [_nested(item) for item in ids]
    return (ids if hasattr(ids, "tolist") else np.asarray(ids)).tolist()


def _said(ids: Sequence[int], info: Mapping[str, Any]) -> Iterable[int]:
    """The ids up to the first end token, without those that are no part of the text."""
    start_id, end_id = info["start_id"], info["end_id"]
    if "control_ids" not in info:
        return (n for n in itertools.takewhile(lambda n: n != end_id, ids) if n not in (info["pad_id"], start_id))
    if "prompt_end" in info:  # What a decoder-only model generates starts with padding, and with its prompt.
        ids, marker = list(itertools.dropwhile(lambda n: n == info["pad_id"], ids)), info["prompt_end"]
        places = (n for n in range(len(ids)) if marker and ids[n : n + len(marker)] == marker)
        ids = ids[next(places, -len(marker)) + len(marker) :]
    # BART starts with its end token, and what comes before Whisper's start is a prompt.
    said = list(itertools.takewhile(lambda n: n != end_id, ids[1:] if ids[:1] == [start_id] else ids))
    if start_id in said and start_id != info["pad_id"]:
        said = said[said.index(start_id) :]
    return (n for n in said if not any(first <= n <= last for first, last in info["control_ids"]))


def _detokenized(ids: Sequence[int], tokens: Sequence[str], info: Mapping[str, Any]) -> str:
    """The text up to the first end token, without padding or tokens that steer a model."""
    pieces = []
    for number in _said(ids, info):
        if not 0 <= number < len(tokens):
            raise UsageError(f"Id {number} is outside this vocabulary of {len(tokens):,}. Is it the other side's?")
        pieces.append(tokens[number])
    match info["tokenizer"]:
        case "char":
            return "".join(" " if piece == info.get("space") else piece for piece in pieces)
        case "wordpiece" | "bert":
            return " ".join(pieces).replace(" ##", "")
        case "byte-bpe":  # A token that was added to the vocabulary is spelt as it is.
            text = b"".join(
                bytes(map(_BYTES.__getitem__, piece)) if set(piece) <= _BYTES.keys() else piece.encode()
                for piece in pieces
            )
            return text.decode(errors="replace").removeprefix(
                " " * (info["leading_space"] or info.get("spaced", False))
            )
        case "sentencepiece":
            text = b"".join(
                bytes.fromhex("".join(BYTE_PIECE.findall(piece))) if not BYTE_PIECE.sub("", piece) else piece.encode()
                for piece in pieces
            )
            return text.decode(errors="replace").replace("\u2581", " ").removeprefix(" ")
    return " ".join(pieces)
