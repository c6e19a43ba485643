"""TMX translation memories. A language is a column, and a unit's number stands for its line."""

import codecs
import itertools
from collections.abc import Iterator, Mapping
from xml.parsers import expat

from beam_pipeline.tables.base import ALL, SAMPLE_ROWS, Chunk, Stretch, Table, rows_table
from beam_pipeline.tables.lines import MOST_LINE_BYTES, TextFile
from tpuprep.errors import TpuprepError, size_text

MOST_NESTING = 32
_MARKUP = ("bpt", "ept", "it", "ph", "ut")  # What these hold is the original's markup, not its text.

Unit = dict[str, str]


class Tmx(Table):
    names: list[str]

    def __init__(self, file: TextFile) -> None:
        self.path, self._file, self.kind = file.path, file, f"TMX{file.note}"
        parser = _Parser(file)
        units = list(itertools.islice((unit for units, _ in parser.units(1 << 18) for unit in units), SAMPLE_ROWS))
        if not units:
            raise TpuprepError(f"{self.path} has no <tu> element. Give a TMX file with translation units.")
        # en-US and en-GB are one column, unless some unit has both.
        regional = {_primary(tag) for unit in units for tag in unit if [*map(_primary, unit)].count(_primary(tag)) > 1}
        names = dict.fromkeys(tag if _primary(tag) in regional else _primary(tag) for unit in units for tag in unit)
        self.source = next((name for name in (parser.source, _primary(parser.source)) if name in names), None)
        self.names = sorted(names, key=lambda name: name != self.source)
        self.sample = [[_text(unit, name) for name in self.names] for unit in units]

    def expect(self, name: str) -> int | None:
        """Lets a user name en-US where the column is en."""
        tag = name.lower().replace("_", "-")
        return self.names.index(_primary(tag)) if _primary(tag) in self.names else None

    def read(self, columns: Mapping[str, int], stretch: Stretch = ALL) -> Iterator[Chunk]:
        number = 1
        for units, done in _Parser(self._file).units(1 << 22):
            rows = [[_text(unit, self.names[column]) for column in columns.values()] for unit in units]
            yield Chunk(rows_table(range(number, number + len(rows)), [None] * len(rows), columns, rows), done)
            number += len(rows)


def _primary(tag: str) -> str:
    return tag.partition("-")[0]


def _text(unit: Unit, name: str) -> str | None:
    return unit[name] if name in unit else next((text for tag, text in unit.items() if _primary(tag) == name), None)


class _Parser:
    """Streams units through expat, which fetches no DTD."""

    def __init__(self, file: TextFile) -> None:
        self.source = ""
        self._file = file
        self._open: list[str] = []
        self._finished: list[Unit] = []
        self._unit: Unit = {}
        self._language = ""
        self._expat = expat.ParserCreate("utf-8")
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._characters
        self._expat.EntityDeclHandler = lambda name, *_: self._refuse(f"declares the entity {name}, which TMX forbids")
        self._expat.SkippedEntityHandler = lambda name, _: self._refuse(f"uses the unknown entity &{name};")

    def units(self, size: int) -> Iterator[tuple[list[Unit], float]]:
        try:
            for number, (content, done) in enumerate(self._file.chunks(size=size)):
                self._expat.Parse(content if number else content.removeprefix(codecs.BOM_UTF8).lstrip())
                yield self._finished, done
                self._finished = []
            self._expat.Parse(b"", True)
            yield self._finished, 1.0
        except expat.ExpatError as error:
            raise TpuprepError(
                f"{self._file.path}:{error.lineno} is not well-formed XML ({expat.ErrorString(error.code)}). "
                "Mend it there or, if the file is not UTF-8, name its encoding with --encoding."
            ) from None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._open.append(name)
        if len(self._open) > MOST_NESTING:
            self._refuse(f"nests deeper than the limit of {MOST_NESTING} levels")
        if name == "header":
            self.source = attributes.get("srclang", "").lower().replace("_", "-")
        elif name == "tuv":
            self._language = attributes.get("xml:lang", attributes.get("lang", "")).lower().replace("_", "-")
            if self._language in self._unit:  # The first of several variants stands.
                self._language = ""
            elif self._language:
                self._unit[self._language] = ""

    def _end(self, name: str) -> None:
        self._open.pop()
        if name == "tu":
            self._finished.append(self._unit)
            self._unit, self._language = {}, ""

    def _characters(self, text: str) -> None:
        if self._language and "seg" in self._open and not any(name in _MARKUP for name in self._open):
            self._unit[self._language] += text
            if len(self._unit[self._language]) > MOST_LINE_BYTES:
                self._refuse(f"has a segment over the limit of {size_text(MOST_LINE_BYTES)}")

    def _refuse(self, cause: str) -> None:
        raise TpuprepError(f"{self._file.path}:{self._expat.CurrentLineNumber} {cause}. Mend the file there.")
