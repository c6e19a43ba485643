"""JSON: an object a line, one array of objects, or one object that holds them under their ids.

In the last two, an object's number stands for its line. Nested objects give dotted names, and numbers stay as they
were written.
"""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from beam_pipeline.files.text import CHUNK_BYTES, MOST_LINE_BYTES, WHOLE_FILE, FileRange, TextFile
from beam_pipeline.readers.tables.base import SAMPLE_ROWS, Table, key_of, rows_table, sample_row
from beam_pipeline.rows.table import OTHER_COLUMN, RowBatch
from tpuprep.errors import TpuprepError, size_text

MOST_NESTING = 32
KEY = "utt_id"  # The column that holds an object's key, where objects stand under their ids.

# Numbers stay as they are written. NaN is how Python writes a missing value.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word, strict=False
)
_NEXT_IN_ARRAY = re.compile(r"[^\s\[\],]")
_NEXT_IN_OBJECT = re.compile(r"[^\s{},]")
_ENTRY_KEY = re.compile(r'("(?:[^"\\]|\\.)*")\s*:\s*')
_SAMPLE_BYTES = 1 << 18
_key_of = functools.lru_cache(maxsize=1024)(key_of)


class BadLine(Exception):
    pass


class JsonLines(Table):
    """A file of one object is taken for objects under their ids if it has `keyed_from` of them and nothing else."""

    names: list[str]

    def __init__(self, file: TextFile, keyed_from: int, takes_lists: bool = False) -> None:
        self._takes_lists = takes_lists
        self.path, self.size, self._file = file.path, file.size, file
        self._keyed, self._array = _is_keyed(file, keyed_from), file.head.lstrip().startswith("[")
        self._one_a_line = not (self._keyed or self._array or re.match(r"\s*\{\s*\n", file.head))
        self.kind = f"{'JSON Lines' if self._one_a_line else 'JSON'}{file.note}"
        self.names, self.sample, problems = [], [], []
        for line, text in itertools.islice(self.numbered(), SAMPLE_ROWS):
            try:
                self._add_to_sample(parse_object(text))
            except BadLine as error:
                problems.append(f"{self.path}:{line}: {error}")
        if not self.sample:
            raise TpuprepError(f"{problems[0] if problems else self.path + ' is empty'}. Give a JSON object a line.")

    def _add_to_sample(self, record: dict[str, Any]) -> None:
        keyed = {_key_of(name): value for name, value in record.items()}
        known = set(map(_key_of, self.names))
        self.names += {key: name for name in record if (key := _key_of(name)) not in known}.values()
        self.sample.append(sample_row(keyed.get(_key_of(name)) for name in self.names))

    def look_for_columns(self, wanted: Callable[[str], object]) -> None:
        """A search of the text tells whether there are any. Only then are objects parsed, until each has been met."""
        known = {piece for name in self.names for piece in (name, *name.split("."))}
        usual = "|".join(map(re.escape, sorted(known)[:100]))
        pattern, missing, rest = re.compile(rf'[{{,]\s*"(?!(?:{usual})")([^"\n]{{1,80}})"\s*:'), set(), ""
        for text, _ in self._file.texts(CHUNK_BYTES):
            missing |= {name for name in set(pattern.findall(rest + text)) - known if wanted(name)}
            rest = text[-200:]
        if missing:
            for _, text in self.numbered():
                if found := {name for name in missing if f'"{name}"' in text}:
                    with contextlib.suppress(BadLine):
                        record = parse_object(text)
                        if found := found & {piece for name in record for piece in (name, *name.split("."))}:
                            self._add_to_sample(record)
                            missing -= found
                if not missing:
                    break

    def ranges(self) -> Iterator[FileRange]:
        yield from self._file.ranges() if self._one_a_line else [WHOLE_FILE]

    def read(self, columns: Mapping[str, int], part: FileRange = WHOLE_FILE) -> Iterator[RowBatch]:
        wanted = [
            (_key_of(self.names[column]), name.startswith(OTHER_COLUMN) or (self._takes_lists and name == "label"))
            for name, column in columns.items()
        ]
        for first, texts, done in self._texts(part, CHUNK_BYTES):
            lines, rows = [], []
            problems: list[str | None] = []
            for line, text in enumerate(texts, first):
                if not text or text.isspace():
                    continue
                lines.append(line)
                try:
                    record = {_key_of(name): value for name, value in parse_object(text).items()}
                    rows.append([as_cell(key, record.get(key), may_be_list) for key, may_be_list in wanted])
                    problems.append(None)
                except BadLine as error:
                    rows.append([None] * len(wanted))
                    problems.append(str(error))
            yield RowBatch(rows_table(lines, problems, columns, rows), done)

    def numbered(self, part: FileRange = WHOLE_FILE) -> Iterator[tuple[int, str]]:
        """The text of each object."""
        for first, texts, _ in self._texts(part, _SAMPLE_BYTES):
            yield from (item for item in enumerate(texts, first) if item[1].strip())

    def _texts(self, part: FileRange, size: int) -> Iterator[tuple[int, list[str], float]]:
        """The text of each object, many at a time: the first one's number, the texts and the share read."""
        if self._one_a_line:
            yield from ((first, lines.to_pylist(), done) for first, lines, done in self._file.lines(part, size))
            return
        number, rest, closed = 1, "", False
        for text, done in self._file.texts(size):
            texts, rest, passed = _whole_values(rest + text, self._keyed)
            yield number, texts, done
            number += len(texts)
            closed = passed.rstrip().endswith(("]", "}")) if texts or passed.strip() else closed
            if len(rest) > MOST_LINE_BYTES:
                break
        if rest:
            raise TpuprepError(
                f"{self.path}: object {number:,} is not valid JSON, or is past the limits on size and nesting. "
                f"It starts {rest[:60]!r}. Mend it, or write one object a line."
            )
        if (self._array or self._keyed) and not closed:
            raise TpuprepError(f"{self.path} is cut short after object {number - 1:,}. Write or copy it again.")


def _is_keyed(file: TextFile, least: int) -> bool:
    if not re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', file.head):
        return False
    # A line of JSON Lines would have ended within this much.
    texts = (text for text, _ in itertools.islice(file.texts(MOST_LINE_BYTES + 1), 4))
    start = "".join(texts).lstrip()
    try:
        first, end = _DECODER.raw_decode(start)
    except (json.JSONDecodeError, RecursionError):
        entries = [json.loads(entry, strict=False) for entry in _whole_values(start, keyed=True)[0][:3]]
        return (
            len(entries) == 3
            and all(isinstance(entry, dict) for entry in entries)
            and len({e[KEY] for e in entries}) == 3
        )
    return not start[end:].strip() and len(first) >= least and all(isinstance(value, dict) for value in first.values())


def _whole_values(text: str, keyed: bool) -> tuple[list[str], str, str]:
    """The whole objects in a piece of JSON, the unfinished one after them, and the punctuation after the last.

    An object that stands under a key comes with that key as its first member.
    """
    values: list[str] = []
    end = 0
    while found := (_NEXT_IN_OBJECT if keyed else _NEXT_IN_ARRAY).search(text, end):
        entry = _ENTRY_KEY.match(text, found.start()) if keyed else None
        start = entry.end() if entry else found.start()
        try:
            if keyed and not entry:
                raise ValueError
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            return values, text[found.start() :], ""
        if entry and isinstance(value, dict):
            values.append(f'{{"{KEY}": {entry[1]}{", " if value else ""}{text[start + 1 : end]}')
        else:
            values.append(text[start:end])
    return values, "", text[end:]


def parse_object(text: str) -> dict[str, Any]:
    if len(text) > MOST_LINE_BYTES:
        raise BadLine(f"the object is larger than the limit of {size_text(MOST_LINE_BYTES)}")
    try:
        record = _DECODER.decode(text.strip().removesuffix(","))
    except json.JSONDecodeError as error:
        raise BadLine(f"the line is not valid JSON ({error.msg}, column {error.colno})") from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(record, dict):
        raise BadLine("the line is not a JSON object")
    return dict(_flattened(record, "", 1))


def _flattened(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MOST_NESTING:
        raise _too_deep()
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, json.dumps(value) if isinstance(value, bool) else value


def as_cell(key: str, value: Any, may_be_list: bool) -> str | None:
    if isinstance(value, list):
        if not may_be_list:
            raise BadLine(f"{key} is a list, not text")
        value = json.dumps(value, ensure_ascii=False)
    if value and not value.isascii():
        try:
            value.encode()
        except UnicodeError:
            raise BadLine(f"{key} holds half of a surrogate pair") from None
    return value


def _too_deep() -> BadLine:
    return BadLine(f"the line nests deeper than the limit of {MOST_NESTING} levels")
