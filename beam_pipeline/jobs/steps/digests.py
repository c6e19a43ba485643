"""Learning what the files of a corpus hold, for a change to a dataset.

A change has to know a file before it decides whether to decode it. A new dataset spares that read, and hashes each
file while it decodes it.
"""

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.catalog import path_hashes
from beam_pipeline.jobs.fields import sound
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.jobs.identity import Identity
from beam_pipeline.jobs.steps.base import Corpus, GroupedStep
from beam_pipeline.jobs.steps.clips import INPUT_SAMPLES
from beam_pipeline.rows.content import STRETCH, WORDING, combined, content_hashes
from beam_pipeline.rows.fates import FILE_CHANGED, Fate, is_tombstone, with_fate
from beam_pipeline.rows.table import Rows, is_held, numbers, present, unjoined, with_cells, with_columns


class DigestFiles(GroupedStep):
    """A file is read unless its path, size and time are all the catalog's.

    Where a path has other bytes now, the catalog's clips of it are decoded again. New tags, or a recording that has
    grown, leave them as they were, and they then count as clips of the new file.
    """

    needs_held = True
    rows_at_once = 5000

    def __init__(self, identity: Identity, clip: ClipField, updates: bool) -> None:
        self._identity, self._clip, self._updates = identity, clip, updates
        self._digest = clip.reader.digest_column
        self._file = [clip.options.prefix + name for name in ("audio", "bytes", "version")]

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return path_hashes(rows, self._clip)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        held = is_held(rows)
        given = ~held & present(rows, self._clip.path_column) & self._identity.are_read(rows)
        rows = self._clip.reader.located(rows, given)
        is_dated = held & (numbers(rows, self._clip.version_column) > 0)
        rows = self._with_known(rows, given, rows.filter(is_dated), self._file)
        if not self._updates:  # An append may list clips whose files have been deleted since they were written.
            is_missing = given & (numbers(rows, self._file[1]) < 0)
            rows = self._with_known(rows, is_missing, unjoined(rows.filter(held)), [self._file[0], STRETCH, WORDING])
        return self._with_changed_files(self._clip.reader.with_digests(rows, given))

    def _with_known(self, rows: Rows, chosen: np.ndarray, known: Rows, columns: list[str]) -> Rows:
        """The chosen rows get the digest of a known one that has the same values in these columns."""
        digests = dict(zip(content_hashes(known, columns).tolist(), known[self._digest].to_pylist(), strict=True))
        return with_cells(
            rows, chosen, **{self._digest: list(map(digests.get, content_hashes(rows, columns).tolist()))}
        )

    def _with_changed_files(self, rows: Rows) -> Rows:
        clip, held, paths = self._clip, is_held(rows), path_hashes(rows, self._clip).tolist()
        newest = {paths[row]: row for row in np.flatnonzero(~held & present(rows, self._digest)).tolist()}
        givers = np.array([newest.get(path, row) for row, path in enumerate(paths)])
        now = {name: rows[name].take(givers) for name in (*self._file, self._digest)}
        heard = sound.column(clip.options.prefix, "hash")
        differs = held & (numbers(rows, self._digest) != numbers(pa.table(now), self._digest))

        is_same = np.zeros(len(rows), bool)
        if len(doubtful := np.flatnonzero(differs & present(rows, heard))):
            reader, clips = clip.reader.as_catalogued(with_columns(rows, **now).take(doubtful))
            spans = combined(
                np.array(paths, np.uint64)[doubtful], content_hashes(clips, ["start", "duration", "channel", "track"])
            )
            _, firsts, copies = np.unique(spans, return_index=True, return_inverse=True)
            decoded = reader.measured(clips.take(firsts), np.ones(len(firsts), bool), clip.step.samples)
            is_same[doubtful] = numbers(decoded, heard)[copies] == numbers(rows, heard)[doubtful]

        lengths = dict.fromkeys({clip.samples_column, INPUT_SAMPLES} & set(rows.schema.names))
        rows = with_cells(rows, is_same, **{self._digest: now[self._digest], FILE_CHANGED: True}, **lengths)
        is_current = held & (is_same | ~differs) & ~is_tombstone(rows)
        return with_cells(rows, is_current, **{name: now[name] for name in self._file[1:]})


class TakePaths(GroupedStep):
    """A held clip that has no file of its own gets the path of one in the corpus with the same bytes.

    That is all that the corpus's rows are read for, so they end with the job's last clip.
    """

    needs_held = True
    rows_at_once = 5000

    def __init__(self, identity: Identity, clip: ClipField) -> None:
        self._identity, self._clip, self._is_last = identity, clip, clip is identity.clips[-1]

    def keys(self, rows: Rows, corpus: Corpus) -> np.ndarray:
        return self._identity.digests(rows, self._clip)

    def apply(self, rows: Rows, corpus: Corpus) -> Rows:
        clip, held, digests = self._clip, is_held(rows), self.keys(rows, corpus).tolist()
        found = {digests[row]: row for row in np.flatnonzero(~held & present(rows, clip.reader.digest_column)).tolist()}
        paths = rows[clip.path_column].take([found.get(digest, row) for row, digest in enumerate(digests)])
        rows = with_cells(rows, held & (numbers(rows, clip.version_column) == 0), **{clip.path_column: paths})
        return with_fate(rows, ~held & self._is_last, Fate.KNOWN)
