"""Vocabulary files, and the way from ids back to text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tpuprep.errors import UsageError

_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


def parse_tokens(content: bytes) -> list[str]:
    """Line n is id n. Only LF ends a line, and a line may be a single space."""
    return content.decode().split("\n")[:-1]


def format_tokens(tokens: Iterable[str]) -> bytes:
    return "".join(f"{token}\n" for token in tokens).encode()


def detokenize(ids: Iterable[int], tokens: Sequence[str], info: Mapping[str, Any]) -> str:
    """The text up to the first end token, without padding or start tokens."""
    pieces = []
    for number in ids:
        if not 0 <= number < len(tokens):
            raise UsageError(f"Id {number} is outside this vocabulary of {len(tokens):,}. Is it the other side's?")
        if number == info["end_id"]:
            break
        if number not in (info["pad_id"], info["start_id"]):
            pieces.append(tokens[number])
    match info["tokenizer"]:
        case "char":
            return "".join(" " if piece == info.get("space") else piece for piece in pieces)
        case "wordpiece" | "bert":
            return " ".join(pieces).replace(" ##", "")
        case "sentencepiece":
            text = b"".join(
                bytes.fromhex(byte[1]) if (byte := _BYTE_PIECE.fullmatch(piece)) else piece.encode() for piece in pieces
            )
            return text.decode(errors="replace").replace("\u2581", " ").removeprefix(" ")
    return " ".join(pieces)
