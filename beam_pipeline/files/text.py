"""A text file as a stream of lines, whatever its compression and encoding. Lines are Arrow arrays."""

import bisect
import bz2
import codecs
import contextlib
import dataclasses
import gzip
import itertools
import json
import lzma
import re
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files import storage
from tpuprep.errors import TpuprepError, size_text

MOST_LINE_BYTES = 1_000_000
CHUNK_BYTES = 4 << 20
RANGE_BYTES = 16 << 20
_COUNTED_BYTES = 1 << 20
_HEAD_BYTES = 1 << 18

_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2, rb"\xfd7zXZ\x00": lzma}


class FileRange(NamedTuple):
    """A part of a file that can be read by itself: bytes, or Parquet's row groups. `line` is its first line."""

    start: int = 0
    stop: int | None = None
    line: int = 1


WHOLE_FILE = FileRange()


class Lines(NamedTuple):
    """Lines without their endings, the number of the first, and the share of the range read so far."""

    first: int
    texts: pa.Array
    done: float


@dataclasses.dataclass(frozen=True)
class Encodings:
    """What the user has said about encodings: one for all files, and others for some files and folders."""

    default: str | None = None
    by_path: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def of(self, path: str) -> str | None:
        named = [given for given in self.by_path if path == given or path.startswith(f"{given}/")]
        return self.by_path[max(named, key=len)] if named else self.default


@dataclasses.dataclass(frozen=True)
class TextFile:
    """`head` is the start of its text. Only LF ends a line, unless `cr_ends_lines`."""

    path: str
    size: int
    compressed: bool
    encoding: str
    head: str = dataclasses.field(repr=False)
    cr_ends_lines: bool = False

    @classmethod
    def open(cls, path: str, encoding: str | None) -> "TextFile":
        if (entry := storage.stat(path)) is None:
            raise TpuprepError(f"{path} does not exist, or is no ordinary file. Check the path.")
        with _unpacked(path, entry.size) as (raw, file):
            head = file.read(_HEAD_BYTES)
        encoding = _encoding(path, head, encoding)
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(head)
        except UnicodeError as error:
            raise _undecodable(path, encoding, error, 1) from None
        if "\0" in text[:4096]:
            advice = "save the sheet as CSV" if head.startswith(b"PK") else "name its encoding with --encoding"
            raise TpuprepError(f"{path} is not a text file: it holds NUL bytes. Check the path, or {advice}.")
        return cls(path, entry.size, file is not raw, encoding, text[:16_384].removeprefix("\ufeff"))

    def with_old_line_ends(self) -> "TextFile":
        """For a table or a list, in which a CR ends a line if the file has no LF."""
        return dataclasses.replace(self, cr_ends_lines="\r" in self.head and "\n" not in self.head.rstrip())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"head": ""}  # Only the launcher looks at it.

    @property
    def note(self) -> str:
        return "" if self.encoding == "utf-8" else f", in {self.encoding}"

    @property
    def divisible(self) -> bool:
        """Whether reading can start at any line."""
        return not self.compressed and self.encoding == "utf-8" and not self.cr_ends_lines

    def ranges(self) -> Iterator[FileRange]:
        """Ranges that start at a line. Their numbers take one pass, which only counts line ends."""
        start, first = 0, 1
        if self.divisible and self.size > RANGE_BYTES:
            for offset, line, ends in self._line_ends():
                if offset + len(ends) > start + RANGE_BYTES and ends.any():
                    stop = offset + int(ends.argmax()) + 1
                    yield FileRange(start, stop, first)
                    start, first = stop, line + 1
        if start < self.size or not start:
            yield FileRange(start, None, first)

    def ranges_from(self, firsts: Sequence[int]) -> list[FileRange]:
        """Ranges that start at these rising line numbers, the first of which is 1. Those past the end are empty."""
        starts = [0]
        if len(firsts) > 1:
            for offset, line, ends in self._line_ends():
                reached = bisect.bisect_right(firsts, line + np.count_nonzero(ends))
                starts += [offset + int(np.flatnonzero(ends)[n - line - 1]) + 1 for n in firsts[len(starts) : reached]]
                if len(starts) == len(firsts):
                    break
        starts += [self.size] * (len(firsts) - len(starts))
        return [FileRange(*bounds) for bounds in zip(starts, [*starts[1:], None], firsts, strict=True)]

    def _line_ends(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each piece of the file: its offset, the line that it begins in, and which of its bytes end a line."""
        offset, line = 0, 1
        for content, _ in self.chunks(size=min(_COUNTED_BYTES, RANGE_BYTES)):
            ends = np.frombuffer(content, np.uint8) == ord("\n")
            yield offset, line, ends
            offset, line = offset + len(content), line + int(np.count_nonzero(ends))

    def chunks(self, part: FileRange = WHOLE_FILE, size: int = CHUNK_BYTES) -> Iterator[tuple[bytes, float]]:
        """The content in UTF-8, in pieces of any length, each with the share read so far."""
        decoder = None if self.encoding == "utf-8" else codecs.getincrementaldecoder(self.encoding)()
        stop, line = self.size if part.stop is None else part.stop, 1
        with _unpacked(self.path, self.size) as (raw, file):
            if part.start:
                file.seek(part.start)
            while True:
                content = file.read(size if self.compressed else min(size, stop - raw.tell()))
                ended = not content
                if decoder:
                    try:
                        content = decoder.decode(content, ended).encode()
                    except UnicodeError as error:
                        raise _undecodable(self.path, self.encoding, error, line) from None
                    line += content.count(b"\n")
                if ended:
                    return
                if content:
                    yield content, (raw.tell() - part.start) / (stop - part.start)

    def texts(self, size: int = _HEAD_BYTES) -> Iterator[tuple[str, float]]:
        """The content in pieces of any length, for a file whose lines mean nothing. Each has the share read so far."""
        decoder, line, first = codecs.getincrementaldecoder("utf-8")(), 1, True
        for content, done in itertools.chain(self.chunks(size=size), [(b"", 1.0)]):
            try:
                text = decoder.decode(content, final=not content)
            except UnicodeError as error:
                raise _undecodable(self.path, "utf-8", error, line) from None
            yield text.removeprefix("\ufeff") if first else text, done
            line, first = line + content.count(b"\n"), False

    def lines(self, part: FileRange = WHOLE_FILE, size: int = CHUNK_BYTES) -> Iterator[Lines]:
        line, rest = part.line, b""
        for content, done in self.chunks(part, size):
            content = rest + (content.replace(b"\r", b"\n") if self.cr_ends_lines else content)
            end = content.rfind(b"\n") + 1
            content, rest = content[:end], content[end:]
            if content:
                texts = self._split(content, line)
                yield Lines(line, texts, done)
                line += len(texts)
            if len(rest) > MOST_LINE_BYTES:
                raise self._too_long(line)
        if rest.removeprefix(codecs.BOM_UTF8):
            yield Lines(line, self._split(rest + b"\n", line), 1.0)

    def numbered(self, part: FileRange = WHOLE_FILE) -> Iterator[tuple[int, str]]:
        for first, texts, _ in self.lines(part, _HEAD_BYTES):
            yield from enumerate(texts.to_pylist(), first)

    def _split(self, content: bytes, line: int) -> pa.Array:
        if b"\r" in content:
            content = re.sub(rb"\r+\n", b"\n", content) if b"\r\r" in content else content.replace(b"\r\n", b"\n")
        if b"\xef" in content:  # Files that were joined have a byte order mark at each seam.
            content = content.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        texts = pc.split_pattern(pa.array([content], pa.large_binary()), b"\n").flatten()[:-1]
        if (long := np.flatnonzero(pc.binary_length(texts).to_numpy() > MOST_LINE_BYTES)).size:
            raise self._too_long(line + int(long[0]))
        try:
            return texts.cast(pa.large_string())
        except pa.ArrowInvalid:
            try:
                content.decode()
            except UnicodeError as error:
                raise _undecodable(self.path, "utf-8", error, line) from None
            raise

    def _too_long(self, line: int) -> TpuprepError:
        return TpuprepError(
            f"{self.path}:{line} is longer than the limit of {size_text(MOST_LINE_BYTES)} a line. "
            "Check that the file has one example a line, and that its lines end in LF or CRLF."
        )


@contextlib.contextmanager
def _unpacked(path: str, size: int | None) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """The file as it is stored, and its content."""
    with storage.reading(path, size) as raw:
        start = raw.read(10)
        raw.seek(0)
        module = next((module for sign, module in _COMPRESSIONS.items() if re.match(sign, start)), None)
        try:
            yield raw, module.open(raw) if module else raw
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if module is None or getattr(error, "errno", None):
                raise
            raise TpuprepError(f"{path} is damaged or cut short ({error}). Download or compress it again.") from None


def _encoding(path: str, head: bytes, given: str | None) -> str:
    """The user's word, or else the member of the UTF family that the first bytes show."""
    shown = json.detect_encoding(head)
    given = given and codecs.lookup(given).name.removesuffix("-sig")
    if given and shown != "utf-8" and not shown.startswith(given) and not given.startswith(shown):
        raise TpuprepError(
            f"{path} starts as {shown.removesuffix('-sig').upper()} does, not as {given}. "
            f"Say so with --encoding-of {shlex.quote(f'{path}={shown}')}."
        )
    return (shown if not given or shown.startswith(given) else given).removesuffix("-sig")


def first_bytes(path: str, count: int) -> bytes:
    """The start of a file's content, decompressed."""
    with _unpacked(path, None) as (_, file):
        return file.read(count)


def _undecodable(path: str, encoding: str, error: UnicodeError, line: int) -> TpuprepError:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].count(b"\n")
        cause = f"byte 0x{error.object[error.start]:02X}"
    return TpuprepError(
        f"{path}:{line} is not valid {encoding.upper()} ({cause}). "
        "Name the encoding with --encoding (cp1252 is usual on Windows), or for this file alone with "
        "--encoding-of PATH=NAME, or save it as UTF-8."
    )
