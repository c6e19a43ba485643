"""What the indexing pipeline leaves for the launcher and the writing pipeline."""

import base64
import dataclasses
import json
from typing import Any

from beam_pipeline import storage
from beam_pipeline.rows import Tally
from beam_pipeline.stages.spill import Piece
from beam_pipeline.workspace import Workspace
from tpuprep.errors import TpuprepError


@dataclasses.dataclass(frozen=True)
class Survey:
    """`digest` stands for every row and every audio file's version; `learned` is (vocabulary, model) by name."""

    pieces: list[Piece]
    rejects: list[str]
    tally: Tally
    digest: int
    learned: dict[str, tuple[bytes | None, bytes | None]]

    def save(self, workspace: Workspace) -> None:
        learned = {
            name: [file and base64.b64encode(file).decode() for file in files] for name, files in self.learned.items()
        }
        fields = [[piece[:3] for piece in self.pieces], self.rejects, tally_to_json(self.tally), self.digest, learned]
        storage.write(_path(workspace), json.dumps(fields).encode())

    @classmethod
    def load(cls, workspace: Workspace) -> "Survey":
        if not storage.stat(_path(workspace)):
            raise TpuprepError(
                f"{workspace.output} has no index. Run the pipeline that holds IndexExamples to its end first."
            )
        pieces, rejects, tally, digest, learned = json.loads(storage.read(_path(workspace)))
        decoded: dict[str, Any] = {
            name: tuple(file and base64.b64decode(file) for file in files) for name, files in learned.items()
        }
        return cls([Piece(*piece) for piece in pieces], rejects, tally_from_json(tally), digest, decoded)


def _path(workspace: Workspace) -> str:
    return f"{workspace.scratch}/survey.json"


def tally_to_json(tally: Tally) -> list[list[Any]]:
    return [[*key, count] for key, count in tally.items()]


def tally_from_json(items: list[list[Any]]) -> Tally:
    return Tally({tuple(key): count for *key, count in items})
