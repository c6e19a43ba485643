"""What the indexing pipeline leaves for the launcher and the writing pipeline."""

import base64
import dataclasses
import json

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.fields.texts import Trained
from beam_pipeline.rows.counts import Census, IndexCounts
from beam_pipeline.rows.fates import Changes
from beam_pipeline.rows.spill import SpilledRows
from tpuprep.errors import TpuprepError

_SPILLED = ("rows", "held", "left_out")


@dataclasses.dataclass(frozen=True)
class Survey:
    """It names the build, and gives the graph its shapes.

    Attributes:
        rows: Where the rows that are to be written wait.
        held: Likewise, those of a changed dataset whose records stay.
        rejects: Files of lines for `rejects.jsonl`.
        left_out: The catalog's rejects and tombstones.
        counts: Of the corpus's rows.
        held_counts: Of the held ones.
        digest: Stands for every row, and for the version of every audio file.
    """

    rows: list[SpilledRows]
    held: list[SpilledRows]
    rejects: list[str]
    left_out: list[SpilledRows]
    census: Census
    counts: IndexCounts
    held_counts: IndexCounts
    changes: Changes
    digest: int
    trained: Trained

    @property
    def whole(self) -> IndexCounts:
        """Of the dataset as it is to be."""
        return IndexCounts.total([self.counts, self.held_counts])

    def save(self, workspace: Workspace) -> None:
        saved = {
            **{name: [piece[:3] for piece in getattr(self, name)] for name in _SPILLED},
            **{name: getattr(self, name).to_json() for name in ("census", "counts", "held_counts", "changes")},
            "rejects": self.rejects,
            "digest": self.digest,
            "trained": {
                side: [content and base64.b64encode(content).decode() for content in files]
                for side, files in self.trained.items()
            },
        }
        storage.write(_path(workspace), json.dumps(saved).encode())

    @classmethod
    def load(cls, workspace: Workspace) -> "Survey":
        if not storage.stat(_path(workspace)):
            raise TpuprepError(
                f"{workspace.output} has no index. Run the pipeline that holds IndexExamples to its end first."
            )
        saved = json.loads(storage.read(_path(workspace)))
        return cls(
            **{name: [SpilledRows(*place) for place in saved[name]] for name in _SPILLED},
            rejects=saved["rejects"],
            census=Census.from_json(saved["census"]),
            counts=IndexCounts.from_json(saved["counts"]),
            held_counts=IndexCounts.from_json(saved["held_counts"]),
            changes=Changes.from_json(saved["changes"]),
            digest=saved["digest"],
            trained={side: (_decoded(files[0]), _decoded(files[1])) for side, files in saved["trained"].items()},
        )


def _decoded(text: str | None) -> bytes | None:
    return base64.b64decode(text) if text else None


def _path(workspace: Workspace) -> str:
    return f"{workspace.scratch}/survey.json"
