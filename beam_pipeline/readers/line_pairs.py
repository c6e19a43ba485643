"""Two line-aligned files. Lines are paired first and judged later, so that a blank one shifts nothing."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.readers.base import Part, Reader, Source
from beam_pipeline.readers.text_rows import numbered
from beam_pipeline.settings import TranslationSettings
from beam_pipeline.tables.base import ALL, TEXT, Chunk
from beam_pipeline.tables.lines import TextFile
from tpuprep.errors import TpuprepError, UsageError, counted


class LinePairs(Reader):
    name = "lines"

    def __init__(self, source: Source, settings: TranslationSettings) -> None:
        super().__init__(source, settings)
        if not source.target:
            raise UsageError(f"{source.path} needs its other side. Give that with --target.")
        self._files = [TextFile.open(path, settings.encoding) for path in (source.path, source.target)]

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return bool(source.target)

    def describe(self) -> str:
        return f"lines{self._files[0].note}, aligned with {self._files[1].path}{self._files[1].note}"

    def parts(self) -> list[Part]:
        stretches = list(self._files[0].stretches()) if self._files[1].divisible else [ALL]
        others = self._files[1].stretches_from([stretch.line for stretch in stretches])
        return [Part(self.source.path, stretch=own, beside=other) for own, other in zip(stretches, others, strict=True)]

    def parts_to_sample(self) -> list[Part]:
        return [Part(self.source.path)]

    def read(self, part: Part) -> Iterator[Chunk]:
        others, waiting = self._files[1].lines(part.beside), pa.array([], TEXT)
        for first, sources, done in self._files[0].lines(part.stretch):
            while len(waiting) < len(sources):
                if (more := next(others, None)) is None:
                    raise self._unequal()
                waiting = pa.concat_arrays([waiting, more.texts])
            targets, waiting = waiting[: len(sources)], waiting[len(sources) :]
            rows = pa.table({"line": np.arange(first, first + len(sources)), "source": sources, "target": targets})
            yield Chunk(numbered(rows, self.source, part.path), done)
        if len(waiting) or next(others, None):
            raise self._unequal()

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
