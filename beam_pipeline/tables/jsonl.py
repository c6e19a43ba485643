"""JSON Lines, or one JSON array, where an object's number stands for its line.

Nested objects give dotted names, and numbers stay as they were written.
"""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from beam_pipeline.tables.base import ALL, SAMPLE_ROWS, Chunk, Stretch, Table, key_of, rows_table
from beam_pipeline.tables.lines import CHUNK_BYTES, MOST_LINE_BYTES, TextFile
from tpuprep.errors import TpuprepError

MOST_NESTING = 32

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_NEXT_VALUE = re.compile(r"[^\s\[\],]")
_key_of = functools.lru_cache(maxsize=1024)(key_of)


class _BadLine(Exception):
    pass


class JsonLines(Table):
    names: list[str]

    def __init__(self, file: TextFile) -> None:
        self.path, self._file, self.kind = file.path, file, f"JSON Lines{file.note}"
        self._spanning = bool(re.match(r"\s*(\[|\{\s*\n)", file.head))
        records, problems = [], []
        numbered = (item for first, texts, _ in self._texts(ALL, 1 << 18) for item in enumerate(texts, first))
        for line, text in itertools.islice((item for item in numbered if item[1].strip()), SAMPLE_ROWS):
            try:
                records.append(_parse(text))
            except _BadLine as error:
                problems.append(f"{self.path}:{line}: {error}")
        if not records:
            raise TpuprepError(f"{problems[0] if problems else self.path + ' is empty'}. Give a JSON object a line.")
        self.names = list({_key_of(name): name for record in records for name in record}.values())
        keyed = [{_key_of(name): value for name, value in record.items()} for record in records]
        self.sample = [
            [value if isinstance(value := record.get(_key_of(name)), str) else None for name in self.names]
            for record in keyed
        ]

    def expect(self, name: str) -> int:
        self.names.append(name)
        return len(self.names) - 1

    def stretches(self) -> Iterator[Stretch]:
        yield from [ALL] if self._spanning else self._file.stretches()

    def _texts(self, stretch: Stretch, size: int) -> Iterator[tuple[int, list[str], float]]:
        """The text of each record, a chunk at a time: the first one's number, the texts and the share read."""
        number, rest = 1, ""
        for first, lines, done in self._file.lines(stretch, size):
            if not self._spanning:
                yield first, lines.to_pylist(), done
                continue
            texts, rest = _whole_values(rest + "\n".join(lines.to_pylist()) + "\n")
            yield number, texts, done
            number += len(texts)
            if len(rest) > MOST_LINE_BYTES:
                break
        if rest:
            raise TpuprepError(
                f"{self.path}: object {number:,} is not valid JSON, or is past the limits on size and nesting. "
                f"It starts {rest[:60]!r}. Mend it, or write one object a line."
            )

    def read(self, columns: Mapping[str, int], stretch: Stretch = ALL) -> Iterator[Chunk]:
        keys = [_key_of(self.names[column]) for column in columns.values()]
        for first, texts, done in self._texts(stretch, CHUNK_BYTES):
            lines, rows = [], []
            problems: list[str | None] = []
            for line, text in enumerate(texts, first):
                if not text or text.isspace():
                    continue
                lines.append(line)
                try:
                    record = {_key_of(name): value for name, value in _parse(text).items()}
                    rows.append([_cell(key, record.get(key)) for key in keys])
                    problems.append(None)
                except _BadLine as error:
                    rows.append([None] * len(keys))
                    problems.append(str(error))
            yield Chunk(rows_table(lines, problems, columns, rows), done)


def _whole_values(text: str) -> tuple[list[str], str]:
    """The objects at the start of a piece of a JSON array, and what is left after them."""
    values: list[str] = []
    place = 0
    while start := _NEXT_VALUE.search(text, place):
        try:
            place = _DECODER.raw_decode(text, start.start())[1]
        except (json.JSONDecodeError, RecursionError):
            return values, text[start.start() :]
        values.append(text[start.start() : place])
    return values, ""


def _parse(text: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(text.strip().removesuffix(","))
    except json.JSONDecodeError as error:
        raise _BadLine(f"the line is not valid JSON ({error.msg}, column {error.colno})") from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(record, dict):
        raise _BadLine("the line is not a JSON object")
    return dict(_flattened(record, "", 1))


def _flattened(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MOST_NESTING:
        raise _too_deep()
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, json.dumps(value) if isinstance(value, bool) else value


def _cell(key: str, value: Any) -> str | None:
    if isinstance(value, list):
        raise _BadLine(f"{key} is a list, not text")
    if value and not value.isascii():
        try:
            value.encode()
        except UnicodeError:
            raise _BadLine(f"{key} holds half of a surrogate pair") from None
    return value


def _too_deep() -> _BadLine:
    return _BadLine(f"the line nests deeper than the limit of {MOST_NESTING} levels")
