"""WMT's and IWSLT's evaluation sets: a source and a reference file of <seg> elements in <doc> elements.

They are not valid XML, and the two need not have their documents in the same order.
"""

import collections
import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from beam_pipeline.files import storage
from beam_pipeline.files.text import TextFile
from beam_pipeline.readers.base import Input, Section, rejected
from beam_pipeline.readers.text.base import TextReader
from beam_pipeline.rows.table import Row
from tpuprep.errors import TpuprepError, UsageError, size_text

MOST_BYTES = 200_000_000
_TAG = re.compile(r"<(/?seg|doc)(\s[^<>]*)?>", re.I)
_START = re.compile(r"\s*<.*?<seg[\s>]", re.I | re.S)
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")  # Any other & is text.


class _Segment(NamedTuple):
    """`suffix` tells it from an earlier segment on the same line."""

    line: int
    text: str
    suffix: str


class Sgm(TextReader):
    name = "sgm"
    obeys = ("target",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        if not input.target:
            raise UsageError(f"{input.path} needs its reference file. Give that with --target.")
        self._files = [input.text_file(path) for path in (input.path, input.target)]
        for file in self._files:
            if not _START.match(file.head):
                raise TpuprepError(f"{file.path} has no <seg> elements. Give two SGM files, or two of plain lines.")

    @classmethod
    def recognises(cls, input: Input) -> bool:
        paths = [input.path, input.target] if input.target else []
        return any(_START.match(input.text_file(path).head) for path in paths if storage.stat(path))

    def describe(self) -> str:
        return f"sgm, paired with {self._files[1].path} by document and segment"

    def read(self, section: Section) -> Iterator[Row]:
        (source_file, target_file), references = self._files, _segments(self._files[1])
        for key, (first, *repeats) in _segments(source_file).items():
            targets = references.pop(key, [])
            row = self._row(source_file, first) | {"source": first.text}
            if targets:
                yield row | {"target": targets[0].text}
            else:
                yield rejected(row, "no_partner", f"{target_file.path} has no {_shown(key)}")
            for file, extras in ((source_file, repeats), (target_file, targets[1:])):
                detail = f"its file has the {_shown(key)} more than once"
                yield from (rejected(self._row(file, extra), "ambiguous_partner", detail) for extra in extras)
        for key, segments in references.items():
            for segment in segments:
                yield rejected(
                    self._row(target_file, segment), "no_partner", f"{source_file.path} has no {_shown(key)}"
                )

    def _row(self, file: TextFile, segment: _Segment) -> Row:
        name = f"{self.input.prefix}{storage.name_of(file.path)}:{segment.line}"
        return {"id": name + segment.suffix, "location": f"{file.path}:{segment.line}", "line": segment.line}


def _shown(key: tuple[str, str]) -> str:
    return f"segment {key[1]} of the document {key[0]}"


def _segments(file: TextFile) -> dict[tuple[str, str], list[_Segment]]:
    """A file's segments, by their document's id and their own."""
    pieces, size = [], 0
    for text, _ in file.texts():
        pieces.append(text)
        if (size := size + len(text)) > MOST_BYTES:
            raise TpuprepError(f"{file.path} is past the limit of {size_text(MOST_BYTES)} for SGM. Divide it in two.")
    content, found = "".join(pieces), collections.defaultdict(list)
    document, number, line, counted_to, last_line, opening = "", 0, 1, 0, 0, None
    for tag in _TAG.finditer(content):
        if opening is not None:  # Any tag ends a segment, so one that is never closed swallows no other.
            line, counted_to = line + content.count("\n", counted_to, opening.start()), opening.start()
            text = " ".join(piece.strip() for piece in content[opening.end() : tag.start()].strip().split("\n"))
            number += 1
            segment = _Segment(
                line,
                _ENTITY.sub(lambda entity: html.unescape(entity[0]), text),
                f"#{opening.start()}" * (line == last_line),
            )
            found[document, _attribute(opening, "id") or str(number)].append(segment)
            last_line = line
        opening = tag if tag[1].lower() == "seg" else None
        if tag[1].lower() == "doc":
            document, number = _attribute(tag, "docid") or _attribute(tag, "id"), 0
    if opening is not None:
        raise TpuprepError(f"{file.path} ends inside a segment. Download or copy it again.")
    return found


def _attribute(tag: re.Match[str], name: str) -> str:
    match = re.search(rf"""\s{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", tag[2] or "", re.I)
    return next(filter(None, match.groups()), "").strip() if match else ""
