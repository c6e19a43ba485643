"""A text file as a stream of lines, whatever its compression and encoding. Nothing is decoded by guess."""

import bisect
import bz2
import codecs
import contextlib
import dataclasses
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import storage
from beam_pipeline.tables.base import ALL, TEXT, Stretch
from tpuprep.errors import TpuprepError, size_text

MOST_LINE_BYTES = 1_000_000
CHUNK_BYTES = 4 << 20
STRETCH_BYTES = 16 << 20
_COUNTED_BYTES = 1 << 20
_HEAD_BYTES = 1 << 18

_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2, rb"\xfd7zXZ\x00": lzma}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


class Lines(NamedTuple):
    """Lines without their endings, the number of the first, and the share of the stretch read so far."""

    first: int
    texts: pa.Array
    done: float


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

    @property
    def note(self) -> str:
        return "" if self.encoding == "utf-8" else f", in {self.encoding}"

    @property
    def divisible(self) -> bool:
        """Whether reading can start at any line."""
        return not self.compressed and self.encoding == "utf-8" and not self.cr_ends_lines

    def stretches(self) -> Iterator[Stretch]:
        """Parts that start at a line. Their numbers take one pass, which only counts line ends."""
        start, first = 0, 1
        for offset, line, ends in self._line_ends() if self.divisible and self.size > STRETCH_BYTES else ():
            if offset + len(ends) > start + STRETCH_BYTES and ends.any():
                stop = offset + int(ends.argmax()) + 1
                yield Stretch(start, stop, first)
                start, first = stop, line + 1
        if start < self.size or not start:
            yield Stretch(start, None, first)

    def stretches_from(self, firsts: Sequence[int]) -> list[Stretch]:
        """Parts that start at these rising line numbers, the first of which is 1. Those past the end are empty."""
        starts = [0]
        for offset, line, ends in self._line_ends() if len(firsts) > 1 else ():
            reached = bisect.bisect_right(firsts, line + np.count_nonzero(ends))
            starts += [offset + int(np.flatnonzero(ends)[n - line - 1]) + 1 for n in firsts[len(starts) : reached]]
            if len(starts) == len(firsts):
                break
        starts += [self.size] * (len(firsts) - len(starts))
        return [Stretch(*bounds) for bounds in zip(starts, [*starts[1:], None], firsts, strict=True)]

    def _line_ends(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each piece of the file: its offset, the line that it begins in, and which of its bytes end a line."""
        offset, line = 0, 1
        for content, _ in self.chunks(size=min(_COUNTED_BYTES, STRETCH_BYTES)):
            ends = np.frombuffer(content, np.uint8) == ord("\n")
            yield offset, line, ends
            offset, line = offset + len(content), line + int(np.count_nonzero(ends))

    def chunks(self, stretch: Stretch = ALL, size: int = CHUNK_BYTES) -> Iterator[tuple[bytes, float]]:
        """The content in UTF-8, in pieces of any length, each with the share read so far."""
        decoder = None if self.encoding == "utf-8" else codecs.getincrementaldecoder(self.encoding)()
        stop, line = self.size if stretch.stop is None else stretch.stop, 1
        with _unpacked(self.path, self.size) as (raw, file):
            if stretch.start:
                file.seek(stretch.start)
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
                yield content, (raw.tell() - stretch.start) / (stop - stretch.start)

    def lines(self, stretch: Stretch = ALL, size: int = CHUNK_BYTES) -> Iterator[Lines]:
        line, rest = stretch.line, b""
        for content, done in self.chunks(stretch, size):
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

    def numbered(self, stretch: Stretch = ALL) -> Iterator[tuple[int, str]]:
        for first, texts, _ in self.lines(stretch, _HEAD_BYTES):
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
            return texts.cast(TEXT)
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
def _unpacked(path: str, size: int) -> Iterator[tuple[BinaryIO, BinaryIO]]:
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
    """What the file itself shows outranks `--encoding`, which may be meant for another file of the run."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    given = given and codecs.lookup(given).name.removesuffix("-sig")
    if not given or given in ("utf-16", "utf-8"):
        for ending, order, encoding in ((b"\n\0", 1, "utf-16-le"), (b"\0\n", 0, "utf-16-be")):
            ended = any(match.start() % 2 == 0 for match in re.finditer(ending, head))
            if (ended or b"\n" not in head) and head[order::2].count(0) > 4 * head[1 - order :: 2].count(0):
                return encoding
    if not given:
        declared = re.match(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)", head)
        with contextlib.suppress(LookupError):
            if declared and not (name := codecs.lookup(declared[1].decode()).name).startswith("utf"):
                return name
        return "utf-8"
    if not head.isascii() and not given.startswith("utf"):
        with contextlib.suppress(UnicodeError):
            if not codecs.getincrementaldecoder("utf-8")().decode(head).isascii():
                return "utf-8"
    return given


def _undecodable(path: str, encoding: str, error: UnicodeError, line: int) -> TpuprepError:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].count(b"\n")
        cause = f"byte 0x{error.object[error.start]:02X}"
    return TpuprepError(
        f"{path}:{line} is not valid {encoding.upper()} ({cause}). "
        "Name the file's encoding with --encoding (cp1252 is usual on Windows), or save it as UTF-8."
    )
