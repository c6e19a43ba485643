"""A table's times: which columns they are, in what unit, and the segment that each row's give."""

import dataclasses
import functools
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Mapping

from beam_pipeline.files import storage
from beam_pipeline.readers.base import ReadingOptions
from beam_pipeline.readers.tables import columns
from beam_pipeline.readers.tables.base import Table, key_of, words_of
from beam_pipeline.rows.table import Row
from tpuprep import audio

ROLES = ("start", "end", "duration")
UNITS = ("seconds", "ms", "samples")

_ROLE_WORDS = {
    **dict.fromkeys(("start", "begin", "beginning", "onset", "offset"), "start"),
    **dict.fromkeys(("end", "stop", "finish"), "end"),
    **dict.fromkeys(("duration", "dur"), "duration"),
}
_UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), "ms"),
    **dict.fromkeys(("sample", "samples"), "samples"),
}
_FILLERS = "time timestamp ts t seg segment utt utterance in at pos position wav audio index idx"
# Run together, as in `starttime`, these are one word.
_WORD = re.compile("|".join(sorted([*_ROLE_WORDS, *_UNIT_WORDS, *_FILLERS.split()], key=len, reverse=True)))
# These mean times only as a pair.
_PAIRS = (("onset", "offset"), ("from", "to"), ("tmin", "tmax"), ("xmin", "xmax"), ("t0", "t1"), ("t1", "t2"))
_LENGTHS = ("length", "len")
_AGREEMENT_SECONDS = 0.05
_UNKNOWN = audio.Description(16_000, None, 1, ())


def _meaning(name: str) -> tuple[str | None, str | None]:
    """'beginTime (ms)' -> ('start', 'ms'). A name with any other word in it, such as 'start_date', has no role."""
    written = "".join(words_of(name))
    words = _WORD.findall(written)
    roles = {_ROLE_WORDS[word] for word in words if word in _ROLE_WORDS}
    if "offset" in words and len(roles) > 1:  # As in end_offset.
        roles.discard("start")
    units = [_UNIT_WORDS[word] for word in words_of(name) if word in _UNIT_WORDS]
    if "".join(words) != written or len(roles) != 1:
        return None, next(iter(units), None)
    return roles.pop(), next((_UNIT_WORDS[word] for word in words if word in _UNIT_WORDS), None)


def speaks_of_time(name: str) -> bool:
    words = words_of(name)
    paired = any(key_of(name) in pair for pair in _PAIRS)
    return (
        bool(_meaning(name)[0]) or paired or any(word in _ROLE_WORDS or word in ("time", "timestamp") for word in words)
    )


def parse_time(text: str, unit: str = "seconds") -> float:
    """A number, or a clock's 1:02:03.5, in the unit. Raises ValueError."""
    text = unicodedata.normalize("NFKC", text)
    if unit != "seconds":  # There a comma would more likely part thousands, and a clock makes no sense.
        return float(text)
    pieces = [float(piece) for piece in text.replace(",", ".").split(":")]
    if len(pieces) > 3 or (len(pieces) > 1 and not all(0 <= piece < 60 for piece in pieces[1:])):
        raise ValueError
    return functools.reduce(lambda total, piece: 60 * total + piece, pieces)


def _holds_times(table: Table, column: int) -> bool:
    def is_time(cell: str) -> bool:
        try:
            return math.isfinite(parse_time(cell))
        except ValueError:
            return False

    cells = table.first_cells(column)
    return 2 * sum(map(is_time, cells)) >= len(cells) > 0


@dataclasses.dataclass(frozen=True)
class Times:
    """How a table gives its segments.

    Attributes:
        columns, units: By role.
        unit_is_known: Whether the user, a column's name or the layout has said what the unit is.
        speechbrain: By its rules, equal times mean "to the end".
    """

    columns: Mapping[str, int]
    units: Mapping[str, str]
    unit_is_known: bool = True
    speechbrain: bool = False

    def in_unit(self, unit: str) -> "Times":
        return dataclasses.replace(self, units=dict.fromkeys(self.units, unit))

    def span(self, cells: Mapping[str, str | None], path: str) -> Row:
        """A segment's `start` and `duration` in seconds, or the reason for a reject. `path` is its recording."""
        written = {role: text.strip() for role in self.units if (text := cells.get(role)) and text.strip()}
        if "start" in self.columns and "start" not in written and "end" in written:
            return {"reason": "bad_segment", "detail": "it has an end and no start; write 0 if that is meant"}
        try:
            times = {role: self._seconds(text, self.units[role], path) for role, text in written.items()}
            start, end, duration = times.get("start", 0.0), times.get("end"), times.get("duration")
            if end is not None and not (written["end"] in ("-1", "-1.0") or (self.speechbrain and end == start)):
                if duration is not None and abs(end - start - duration) > _AGREEMENT_SECONDS:
                    detail = f"it lasts {end - start:g} s by its end and {duration:g} s by its duration"
                    return {
                        "reason": "bad_segment",
                        "detail": f"{detail}; to go by the end, pass --duration-column none",
                    }
                duration = end - start if duration is None else duration
            if (
                not math.isfinite(start + (duration or 0))
                or not 0 <= start < 1e9
                or (duration is not None and duration <= 0)
            ):
                raise ValueError
        except ValueError:
            shown = ", ".join(map(repr, written.values()))
            return {"reason": "bad_segment", "detail": f"the times {shown} are no span in {self.units['start']}"}
        return {"start": start, "duration": duration}

    def _seconds(self, text: str, unit: str, path: str) -> float:
        return parse_time(text, unit) / (recording(path).rate if unit == "samples" else 1000 if unit == "ms" else 1)


def segment(**seconds: object) -> Row:
    """A `start`, with an `end` or a `duration`, as `Times.span` gives them."""
    return Times({}, dict.fromkeys(seconds, "seconds")).span({role: str(value) for role, value in seconds.items()}, "")


def recording(clip: str | bytes) -> audio.Description:
    """What a file's header says. One that cannot be opened has no length, and is rejected later with its reason."""
    try:
        if isinstance(clip, bytes):
            return audio.describe(io.BytesIO(clip), len(clip))
        return _described(entry) if (entry := storage.stat(clip)) else _UNKNOWN
    except (audio.BadAudio, PermissionError):
        return _UNKNOWN


@functools.lru_cache(maxsize=4096)
def _described(entry: storage.Entry) -> audio.Description:
    with storage.reading(entry.path, entry.size) as file:
        return audio.describe(file, entry.size)


def choose_times(table: Table, options: ReadingOptions, taken: Collection[int]) -> Times | None:
    """None if each row means a whole file. Without a start, a duration is only a note of the file's length."""
    given = {role: options.columns[role] for role in ROLES if role in options.columns}
    if columns.is_off(given.get("start")):
        return None
    picked = {r: columns.chosen(table, columns.option_for(r), v) for r, v in given.items() if not columns.is_off(v)}
    speechbrain = _is_speechbrain(table)
    named = _named_for_times(table, [*taken, *picked.values()])
    for role in (role for role in ROLES if role not in given):
        # Where the user has named one of these two, the other has no say. SpeechBrain's duration may be the file's.
        if role != "start" and (
            picked.keys() & given.keys() & {"end", "duration"} or (speechbrain and role == "duration")
        ):
            continue
        if len(named[role]) > 1 and (role == "start" or "start" in picked):
            raise columns.undecided(table, f"the {role} of each segment", f"--{role}-column (or none)", named[role])
        if named[role]:
            picked[role] = named[role][0]
    if "start" not in picked and not any(role in given for role in picked):
        return None
    if picked.keys() == {"start"} and not given.keys() & {"end", "duration"}:
        picked |= _length_column(table, [*taken, *picked.values()])

    stated = {role: _meaning(table.names[n])[1] if table.names else None for role, n in picked.items()}
    usual = options.time_unit or stated.get("start") or stated.get("end") or ("samples" if speechbrain else None)
    units = {role: options.time_unit or stated.get(role) or usual or "seconds" for role in ("start", *picked)}
    return Times(picked, units, usual is not None, speechbrain)


def _named_for_times(table: Table, taken: Collection[int]) -> dict[str, list[int]]:
    free = {column: name for column, name in enumerate(table.names or []) if column not in taken}
    meanings = {column: _meaning(name)[0] for column, name in free.items()}
    by_key = {key_of(name): column for column, name in free.items()}
    for start, end in _PAIRS:
        if start in by_key and end in by_key:
            meanings |= {by_key[start]: "start", by_key[end]: "end"}
            break
    return {
        role: [n for n, meaning in meanings.items() if meaning == role and _holds_times(table, n)] for role in ROLES
    }


def _length_column(table: Table, taken: Collection[int]) -> dict[str, int]:
    """For a table with a start and nothing else that is known.

    Its segments run to the end only if nothing may say more.
    """
    free = [column for column in range(len(table.names or [])) if column not in taken and _holds_times(table, column)]
    if lengths := [column for column in columns.named(table, _LENGTHS) if column in free]:
        return {"duration": lengths[0]}
    if table.names and (unclear := [column for column in free if speaks_of_time(table.names[column])]):
        raise columns.undecided(
            table, "the end of each segment", "--end-column (or none) or --duration-column", unclear
        )
    return {}


def _is_speechbrain(table: Table) -> bool:
    """Its `start` and `stop` are whole numbers of samples, in a CSV with `ID` and `duration` or inside a JSON `wav`."""
    names, found = table.names or [], [columns.named(table, [name]) for name in ("start", "stop")]
    if not all(found) or not all(re.fullmatch(r"\d+", cell) for (n, *_) in found for cell in table.cells(n)):
        return False
    nested = names[found[0][0]].endswith(".start") and bool(columns.named(table, ["file"]))
    return nested or bool(columns.named(table, ["id", "uttid"]) and columns.named(table, ["duration", "length", "wav"]))


def rising_pair(table: Table, free: Collection[int]) -> tuple[int, int] | None:
    """Two neighbouring columns that look like a start and an end, whatever they are called."""
    for first, second in itertools.pairwise(sorted(free)):
        try:
            pairs = [(parse_time(row[first] or ""), parse_time(row[second] or "")) for row in table.sample]
        except (ValueError, IndexError):
            continue
        if all(0 <= start < end for start, end in pairs) and len({start for start, _ in pairs}) > 1:
            return first, second
    return None
