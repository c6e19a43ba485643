"""An input is what it holds: the bytes of its audio with the stretch that is taken, and its texts or arrays."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.base import Field
from beam_pipeline.jobs.fields.clip import ClipField
from beam_pipeline.readers.base import NO_EXAMPLES
from beam_pipeline.rows.content import FORM, PROMPT, STRETCH, WORDING, combined, content_hashes
from beam_pipeline.rows.hashing import hashes
from beam_pipeline.rows.table import TEXT, Rows, flags, numbers, present, with_columns
from transforms.whisper_labels import PREVIOUS

# The files of these rejects are not read for a digest. There may be very many, and they are always rejected again.
_NEVER_READ = pa.array(["other_class", "too_large", *NO_EXAMPLES], TEXT)


@dataclasses.dataclass(frozen=True)
class Identity:
    """`wording` are the columns by which an input is known, and `stored` any others that go into its record.

    `measures` are those that it gains as that is written.
    """

    clips: Sequence[ClipField]
    wording: Sequence[str]
    stored: Sequence[str]
    measures: Mapping[str, pa.DataType]

    @classmethod
    def of(cls, fields: Sequence[Field]) -> "Identity":
        return cls(
            [field for field in fields if isinstance(field, ClipField)],
            sorted(column for field in fields for column in field.identity_columns),
            sorted(column for field in fields for column in field.record_columns),
            {name: kind for field in fields for name, kind in field.measures.items()},
        )

    def with_content(self, rows: Rows) -> Rows:
        """Adds WORDING and STRETCH, to rows that have not been joined or cut."""
        rows = with_columns(rows, **{WORDING: content_hashes(rows, self.wording)})
        for clip in self.clips:
            rows = clip.reader.with_taken(rows)
        taken = ["start", "duration", *(column for clip in self.clips for column in clip.reader.taken_columns)]
        return with_columns(rows, **{STRETCH: content_hashes(rows, taken)}) if self.clips else rows

    def with_form(self, rows: Rows) -> Rows:
        """Adds FORM and any PROMPT, to rows that have been through every step."""
        columns = [WORDING, *self.stored, *([STRETCH, "start", "duration"] if self.clips else [])]
        rows = with_columns(rows, **{FORM: content_hashes(rows, columns)})
        if PREVIOUS not in rows.schema.names:
            return rows
        is_empty = ~flags(pc.not_equal(rows[PREVIOUS], ""))
        return with_columns(rows, **{PROMPT: pa.array(hashes(rows[PREVIOUS]), mask=is_empty)})

    def are_read(self, rows: Rows) -> np.ndarray:
        """Which rows are known by the bytes of their files."""
        return ~flags(pc.is_in(rows["reason"], _NEVER_READ))

    def with_digests(self, rows: Rows) -> Rows:
        """For rejects, whose files may not have been opened."""
        for clip in self.clips:
            rows = clip.reader.with_digests(rows, self.are_read(rows))
        return rows

    def digests(self, rows: Rows, clip: ClipField) -> np.ndarray:
        """The id stands in for the bytes of a file that could not be read."""
        column = clip.reader.digest_column
        return np.where(present(rows, column), numbers(rows, column), hashes(rows["id"]))

    def files(self, rows: Rows) -> np.ndarray:
        """Equal for the rows whose files have the same bytes. Without audio, for those with the same wording."""
        return combined(*(self.digests(rows, clip) for clip in self.clips)) if self.clips else numbers(rows, WORDING)

    def sounds(self, rows: Rows) -> np.ndarray:
        """Equal for the rows that also take the same stretch."""
        return combined(self.files(rows), numbers(rows, STRETCH)) if self.clips else numbers(rows, WORDING)
