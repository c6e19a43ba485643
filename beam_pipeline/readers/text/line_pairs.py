"""Two line-aligned files. Lines are paired first and judged later, so that a blank one shifts nothing."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.files.text import WHOLE_FILE, FileRange, TextFile
from beam_pipeline.readers.base import MARKUP, Input, Section
from beam_pipeline.readers.numbering import numbered
from beam_pipeline.readers.tables.base import SAMPLE_ROWS
from beam_pipeline.readers.text.base import Sides, TextReader
from beam_pipeline.rows.table import TEXT, RowBatch, Rows, flags, reject, with_columns
from tpuprep.errors import TpuprepError, UsageError, counted

# The lines that IWSLT and Europarl put around each talk.
_TAG_LINE = (
    r"(?i)^\s*(</?(doc|transcript|chapter|speaker|p)(\s[^<>]*)?>"
    r"|<(url|keywords|speaker|talkid|title|description|reviewer|translator)(\s[^<>]*)?>.*</\w+>)\s*$"
)
_TALK = re.compile(r"^\s*<(url|talkid)>", re.M)


class LinePairs(TextReader):
    """In a corpus of talks, tag lines are taken out before pairing, since one side may have more of them."""

    name = "lines"
    obeys = ("target",)

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        if not input.target:
            raise UsageError(f"{input.path} needs its other side. Give that with --target.")
        self._files = [input.text_file(path) for path in (input.path, input.target)]
        self._has_talks = any(_TALK.search(file.head) for file in self._files)

    @classmethod
    def recognises(cls, input: Input) -> bool:
        return bool(input.target)

    def describe(self) -> str:
        return f"lines{self._files[0].note}, aligned with {self._files[1].path}{self._files[1].note}"

    def sides(self) -> list[Sides]:
        sources, targets = (
            [text for _, text in itertools.islice(file.numbered(), SAMPLE_ROWS)] for file in self._files
        )
        return [Sides(self.input.path, sources, targets)]

    def sections(self) -> list[Section]:
        divisible = self._files[1].divisible and not self._has_talks
        parts = list(self._files[0].ranges()) if divisible else [WHOLE_FILE]
        others = self._files[1].ranges_from([part.line for part in parts])
        return [Section(self.input.path, None, part, other) for part, other in zip(parts, others, strict=True)]

    def sections_to_sample(self) -> list[Section]:
        return [Section(self.input.path)]

    def read(self, section: Section) -> Iterator[RowBatch]:
        others, waiting = self._targets(section.target_part), pa.array([], TEXT)
        for first, sources, done in self._files[0].lines(section.part):
            tags = _tag_lines(sources)
            paired = ~tags if self._has_talks else np.ones(len(sources), bool)
            while len(waiting) < paired.sum():
                if (more := next(others, None)) is None:
                    raise self._unequal()
                waiting = pa.concat_arrays([waiting, more])
            targets, waiting = waiting[: paired.sum()], waiting[paired.sum() :]
            if not paired.all():
                targets = targets.take(pa.array(np.cumsum(paired) - 1, mask=~paired))
            rows = pa.table({"line": np.arange(first, first + len(sources)), "source": sources, "target": targets})
            rows = _without_tags(rows, tags, _tag_lines(targets) | ~paired)
            yield RowBatch(numbered(rows, self.input, section.path), done)
        if len(waiting) or any(map(len, others)):
            raise self._unequal()

    def _targets(self, part: FileRange) -> Iterator[pa.Array]:
        for _, texts, _ in self._files[1].lines(part):
            yield texts.filter(~_tag_lines(texts)) if self._has_talks else texts

    def _unequal(self) -> TpuprepError:
        lengths = [_line_lengths(file) for file in self._files]
        longer = int(len(lengths[1]) > len(lengths[0]))
        place = drift(lengths[1 - longer], lengths[longer])
        where, other = f"{self._files[longer].path}:{place + 1}", self._files[1 - longer].path
        cause = "is blank" if not lengths[longer][place] else "is where they most likely drift apart"
        return TpuprepError(
            f"{self._files[0].path} has {counted(len(lengths[0]), 'line')} but {self._files[1].path} has "
            f"{len(lengths[1]):,}. {where} {cause}; remove it, or add the missing line to {other}."
        )


def _tag_lines(texts: pa.Array) -> np.ndarray:
    if not pc.any(pc.match_substring(pc.binary_slice(texts.view(pa.large_binary()), 0, 4), "<")).as_py():
        return np.zeros(len(texts), bool)
    return flags(pc.match_substring_regex(texts, _TAG_LINE))


def _without_tags(rows: Rows, in_source: np.ndarray, in_target: np.ndarray) -> Rows:
    if not (in_source | in_target).any():
        return rows
    rows = with_columns(rows, reason=pa.nulls(len(rows), TEXT), detail=pa.nulls(len(rows), TEXT))
    rows = reject(rows, in_source & in_target, MARKUP, "the line is a tag, and no sentence")
    return reject(rows, in_source | in_target, "malformed_row", "one side is a tag and the other a sentence")


def _line_lengths(file: TextFile) -> np.ndarray:
    lengths = [pc.utf8_length(pc.utf8_trim_whitespace(lines.texts)).to_numpy() for lines in file.lines()]
    return np.concatenate([np.zeros(0, np.int32), *lengths], dtype=np.int32)


def drift(shorter: np.ndarray, longer: np.ndarray) -> int:
    """The place of the likeliest first extra line in the longer file, from the lengths of the lines.

    A translation is about as long as its source, so up to that place lines match better in step than one apart.
    """
    count = len(shorter)
    if not count:
        return 0
    ours, theirs = (np.log(side + 0.1, dtype=np.float32) for side in (shorter, longer))
    ours += np.median(theirs) - np.median(ours)
    in_step, apart = np.abs(ours - theirs[:count]), np.abs(ours - theirs[1 : count + 1])
    # After a second extra line neither matches, and the sum would wander; a small tilt sends it up.
    tilt = 0.1 * apart.mean() if len(longer) > count + 1 else 0
    costs = np.concatenate([[0], np.cumsum(in_step - apart + tilt, dtype=np.float64)])
    costs -= 0.5 * (longer[: count + 1] == 0)
    return count - int(np.argmin(costs[::-1]))
