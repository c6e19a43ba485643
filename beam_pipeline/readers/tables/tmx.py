"""TMX translation memories. A language is a column, and a unit's number stands for its line."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from xml.parsers import expat

from beam_pipeline.files.text import MOST_LINE_BYTES, WHOLE_FILE, FileRange, TextFile, first_bytes
from beam_pipeline.readers.tables.base import SAMPLE_ROWS, Table, rows_table, sample_row
from beam_pipeline.rows.table import RowBatch
from tpuprep.errors import TpuprepError, size_text

MOST_NESTING = 32
_MARKUP = ("bpt", "ept", "it", "ph", "ut")  # What these hold is the original's markup, not its text.
_LANGUAGE = re.compile(r"""<tuv\b[^<>]*?lang\s*=\s*["']([\w-]+)["']""")
# XML forbids most control characters, and translation tools write them all the same, plainly or as &#11;.
# They pass through the parser as characters of the last private-use plane.
_FORBIDDEN = [code for code in range(0x20) if chr(code) not in "\t\n\r"]
_STAND_IN = 0x10FF00
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#x0*([01]?[\da-fA-F]);|&#0*(\d\d?);")
_STAND_INS = re.compile("[\U0010ff00-\U0010ff1f]")
_RESTORED = {_STAND_IN + code: code for code in _FORBIDDEN}

# A unit's text by its language tag, in lower case.
Unit = dict[str, str]


def declared_encoding(path: str) -> str | None:
    """The encoding outside the UTF family that an XML file declares, which by XML's rules is the one it has."""
    declared = re.match(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)", first_bytes(path, 200))
    with contextlib.suppress(LookupError):
        if declared and not (name := codecs.lookup(declared[1].decode()).name).startswith("utf"):
            return name
    return None


class Tmx(Table):
    """en-US and en-GB are the one column `en`, unless a unit has both. The user can always name either."""

    names: list[str]

    def __init__(self, file: TextFile) -> None:
        self.path, self.size, self._file, self.kind = file.path, file.size, file, f"TMX{file.note}"
        parser = _Parser(file)
        units = list(itertools.islice((unit for units, _ in parser.units(1 << 18) for unit in units), SAMPLE_ROWS))
        if not units:
            raise TpuprepError(f"{self.path} has no <tu> element. Give a TMX file with translation units.")
        self._tags = list(dict.fromkeys([*(tag for unit in units for tag in unit), *_language_tags(file)]))
        regional = {_primary(tag) for unit in units for tag in unit if len(_variants(unit, _primary(tag))) > 1}
        names = dict.fromkeys(tag if _primary(tag) in regional else _primary(tag) for tag in self._tags)
        source = next((name for name in (parser.source, _primary(parser.source)) if name in names), None)
        self.names = sorted(names, key=lambda name: name != source)
        self.sample = [sample_row(_text(unit, name) for name in self.names) for unit in units]

    def look_for_columns(self, wanted: Callable[[str], object]) -> None:
        """A regional tag becomes a column of its own when the user names it."""
        self.names += [tag for tag in self._tags if wanted(tag) and tag not in self.names]

    def merged_tags(self, column: int) -> list[str]:
        """The regional tags that one column stands for."""
        return [tag for tag in self._tags if tag != self.names[column] == _primary(tag)]

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        number, names = 1, [self.names[column] for column in columns.values()]
        for units, done in _Parser(self._file).units(1 << 22):
            rows = [[_text(unit, name) for name in names] for unit in units]
            problems = [_problem(unit, names) if len(unit) > 2 else None for unit in units]
            yield RowBatch(rows_table(range(number, number + len(rows)), problems, columns, rows), done)
            number += len(rows)


def _primary(tag: str) -> str:
    return tag.partition("-")[0]


def _tag(written: str) -> str:
    return written.lower().replace("_", "-")


def _variants(unit: Unit, language: str) -> list[str]:
    return [tag for tag in unit if _primary(tag) == language]


def _text(unit: Unit, name: str) -> str | None:
    """`zh` takes zh-CN or zh-TW. `zh-TW` takes a bare zh, and never zh-CN."""
    tag = next((tag for tag in (name, _primary(name)) if tag in unit), None) or next(iter(_variants(unit, name)), "")
    return unit.get(tag)


def _problem(unit: Unit, names: list[str]) -> str | None:
    for name in names:
        if name not in unit and len(variants := _variants(unit, name)) > 1:
            return f"the unit has both {' and '.join(variants)}; name one with --source-column or --target-column"
    return None


def _language_tags(file: TextFile) -> Iterator[str]:
    """Every language in the file, found without parsing it."""
    rest = ""
    for text, _ in file.texts(1 << 22):
        yield from map(_tag, dict.fromkeys(_LANGUAGE.findall(rest + text)))
        rest = text[-500:]


def _stand_in(match: re.Match[str]) -> str:
    code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else ord(match[0])
    return chr(_STAND_IN + code) if code in _FORBIDDEN else match[0]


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
            rest = ""
            for number, (text, done) in enumerate(self._file.texts(size)):
                text = rest + text if number else text.lstrip()
                # A character reference at the end may be only half there.
                end = max(len(text) - 12, 0) + text[-12:].rfind("&") if "&" in text[-12:] else len(text)
                self._expat.Parse(_CONTROL.sub(_stand_in, text[:end]))
                rest = text[end:]
                yield self._finished, done
                self._finished = []
            self._expat.Parse(_CONTROL.sub(_stand_in, rest), True)
            yield self._finished, 1.0
        except expat.ExpatError as error:
            raise TpuprepError(
                f"{self._file.path}:{error.lineno} is not well-formed XML ({expat.ErrorString(error.code)}). "
                "Mend it there."
            ) from None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._open.append(name)
        if len(self._open) > MOST_NESTING:
            self._refuse(f"nests deeper than the limit of {MOST_NESTING} levels")
        if name == "header":
            self.source = _tag(attributes.get("srclang", ""))
        elif name == "tuv":
            self._language = _tag(attributes.get("xml:lang", attributes.get("lang", "")))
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
            self._unit[self._language] += text.translate(_RESTORED) if _STAND_INS.search(text) else text
            if len(self._unit[self._language]) > MOST_LINE_BYTES:
                self._refuse(f"has a segment over the limit of {size_text(MOST_LINE_BYTES)}")

    def _refuse(self, cause: str) -> None:
        raise TpuprepError(f"{self._file.path}:{self._expat.CurrentLineNumber} {cause}. Mend the file there.")
