"""What the indexing pipeline leaves for the launcher and the writing pipeline."""

import base64
import dataclasses
import json

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.jobs.base import Trained
from beam_pipeline.rows.counts import IndexCounts, ReadCounts
from beam_pipeline.rows.spill import SpilledRows
from tpuprep.errors import TpuprepError


@dataclasses.dataclass(frozen=True)
class Survey:
    """It names the build, and gives the graph its shapes.

    Attributes:
        rows: Where all the indexed rows wait.
        rejects: Files of lines for `rejects.jsonl`.
        digest: Stands for every row, and for the version of every audio file.
    """

    rows: list[SpilledRows]
    rejects: list[str]
    read: ReadCounts
    counts: IndexCounts
    digest: int
    trained: Trained

    def save(self, workspace: Workspace) -> None:
        saved = {
            "rows": [[rows.path, rows.offset, rows.length] for rows in self.rows],
            "rejects": self.rejects,
            "read": self.read.to_json(),
            "counts": self.counts.to_json(),
            "digest": self.digest,
            "trained": {
                side: [own and base64.b64encode(own).decode() for own in files] for side, files in self.trained.items()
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
            rows=[SpilledRows(*place) for place in saved["rows"]],
            rejects=saved["rejects"],
            read=ReadCounts.from_json(saved["read"]),
            counts=IndexCounts.from_json(saved["counts"]),
            digest=saved["digest"],
            trained={side: (_decoded(files[0]), _decoded(files[1])) for side, files in saved["trained"].items()},
        )


def _decoded(text: str | None) -> bytes | None:
    return base64.b64decode(text) if text else None


def _path(workspace: Workspace) -> str:
    return f"{workspace.scratch}/survey.json"
